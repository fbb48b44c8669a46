"""Agreement with the reference in the terms of the model's task. It needs no labels."""
