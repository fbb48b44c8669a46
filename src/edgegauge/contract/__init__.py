"""Finds out what a model's tensors mean. `formats/contract.py` has the object itself."""
