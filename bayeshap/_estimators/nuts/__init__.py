"""The posterior sampled by NumPyro's NUTS."""
