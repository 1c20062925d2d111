"""The result type, one file for each of its jobs."""
