"""Games and models with exact Shapley values, for the benchmarks, the training and the tests."""
