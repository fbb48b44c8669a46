"""Labelled data sets as people keep them, and their way into a model."""
