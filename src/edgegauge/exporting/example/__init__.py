"""Writes example.py: one file for each kind of input, and one for the answer."""
