"""The prior on interactions: a Gaussian process over coalitions, and its Shapley values."""
