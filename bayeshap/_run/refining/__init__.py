"""Going on with a result."""
