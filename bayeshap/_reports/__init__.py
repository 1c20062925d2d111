"""Tables to read, and the statistics in them."""
