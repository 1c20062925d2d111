"""The loop for a caller who evaluates each round elsewhere."""
