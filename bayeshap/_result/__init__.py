"""The result type, with its tables, its diagnosis and its exports."""
