"""Pictures of the interactions between pairs of features."""
