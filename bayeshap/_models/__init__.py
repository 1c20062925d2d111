"""The one place where the user's model comes in."""
