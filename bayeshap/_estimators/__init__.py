"""A folder for each estimator, with its sampler, its engine and its state."""
