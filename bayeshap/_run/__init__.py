"""The one loop, and what drives it over many rows."""
