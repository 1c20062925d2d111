"""A route joins a sampler and an engine to one game, for the loop to drive."""
