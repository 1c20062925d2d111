"""Plain records and array algebra that every other layer uses."""
