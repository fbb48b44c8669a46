"""`eval`: accuracy on labelled data."""
