"""A result in the types of other libraries, and its diagnosis."""
