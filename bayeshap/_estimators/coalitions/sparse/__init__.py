"""The sparse process: a prior that learns how few players matter, for fewer evaluations."""
