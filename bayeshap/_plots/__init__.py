"""Pictures of a result. Each is a function of a `View`, and loads matplotlib."""
