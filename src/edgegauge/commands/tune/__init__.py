"""`tune`: the search for the fastest settings."""
