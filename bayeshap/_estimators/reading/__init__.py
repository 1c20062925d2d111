"""Reading a fitted model, and checking that reading against the model itself."""
