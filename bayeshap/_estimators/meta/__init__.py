"""MetaSHAP: a network trained once predicts each game's hyperparameters."""
