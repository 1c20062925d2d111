"""Statistics of finished answers: ranks, means over rows, differences and pooling."""
