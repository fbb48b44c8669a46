"""The first step: the inputs that all candidates get, and the expected outputs."""
