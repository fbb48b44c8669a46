"""From what the user typed to a model on this machine, with its facts."""
