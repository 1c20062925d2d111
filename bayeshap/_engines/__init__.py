"""Evidence in, posterior out. Engines see arrays only."""
