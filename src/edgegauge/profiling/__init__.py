"""Time by operator, and the first operator whose output goes wrong."""
