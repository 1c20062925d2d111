"""Estimators that give the Shapley interaction index of every pair, beside the Shapley values."""
