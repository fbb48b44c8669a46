"""Functions that are copied into example.py. They use nothing of edgegauge but the name `Array`."""
