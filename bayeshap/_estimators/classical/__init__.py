"""Kernel SHAP, Castro's permutations and Owen's sampling, as published."""
