"""The coalition estimator for a random game: repeats tell its noise from its interactions."""
