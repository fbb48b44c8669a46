"""Input values: generated, or read from the user's files."""
