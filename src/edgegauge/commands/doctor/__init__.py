"""`doctor`: what really works on a target."""
