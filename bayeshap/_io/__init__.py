"""Saved results: a zip of JSON and .npy members, which docs/file-format.md describes."""
