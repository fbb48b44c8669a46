"""Compares outputs with the expected ones. It runs nothing."""
