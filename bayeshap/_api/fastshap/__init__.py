"""Explainers that are trained once, and then explain a row in one forward pass."""
