"""File formats, and the facts read from a model without running it."""
