"""Data sets prepared for a model, the pass over them, and the metrics."""
