"""`validate` and `score`: a challenge's rules."""
