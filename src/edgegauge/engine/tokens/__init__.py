"""The workload of a language model: its text, its reference and its check."""
