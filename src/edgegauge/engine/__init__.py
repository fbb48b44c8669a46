"""A session on a target, the three steps, and rows from their results."""
