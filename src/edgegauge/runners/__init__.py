"""The controller's side of workers."""
