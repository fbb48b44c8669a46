"""The parts of `eval`, `validate` and `score`."""
