"""Tree ensembles: exact values from their leaves, and their compiled evaluation."""
