"""A result in the types of other libraries."""
