"""Arrays and frames in, masked batches out."""
