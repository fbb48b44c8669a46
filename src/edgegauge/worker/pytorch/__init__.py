"""What runs under the Python that has PyTorch."""
