"""MetaSHAP: a network trained once stands in for tuning the prior on each game."""
