"""Linear models: exact values from their coefficients."""
