"""Sentences: reading them, and turning them into what a model takes."""
