"""Getting a model into the format that a runtime reads: one file a converter."""
