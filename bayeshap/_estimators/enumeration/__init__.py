"""Exact values from every coalition."""
