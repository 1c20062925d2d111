"""Stopping rules: posterior in, verdict out."""
