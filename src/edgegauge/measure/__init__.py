"""Workers as the controller sees them, the output check and the scheduler."""
