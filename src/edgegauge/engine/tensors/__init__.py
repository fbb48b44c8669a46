"""The workload of a model that takes tensors: its inputs, its reference and its check."""
