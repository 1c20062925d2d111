"""Saved results: a zip of JSON and .npy members, which docs/reference/file-format.md describes."""
