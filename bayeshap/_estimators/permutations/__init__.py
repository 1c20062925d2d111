"""Antithetic permutations on a stratified sample of background rows."""
