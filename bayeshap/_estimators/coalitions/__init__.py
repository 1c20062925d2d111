"""Bayesian Kernel SHAP: regression on pairs of coalitions, with a prior on interactions."""
