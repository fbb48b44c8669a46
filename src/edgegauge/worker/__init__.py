"""What runs on the target. Needs Python 3.10, NumPy and one runtime, and imports nothing above."""
