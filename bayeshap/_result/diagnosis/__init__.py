"""What `result.diagnose()` checks, and says."""
