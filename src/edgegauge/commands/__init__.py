"""One question each. A command composes the steps of `engine`."""
