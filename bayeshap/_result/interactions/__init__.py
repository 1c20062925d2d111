"""What `result.interactions` gives."""
