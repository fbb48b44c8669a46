"""What a model's outputs mean: one module for each task, and `task.py` to choose among them."""
