"""`micro`: whether a model fits a microcontroller."""
