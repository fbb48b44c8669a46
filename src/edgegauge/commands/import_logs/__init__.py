"""`import`: records from the logs of the makers' programs."""
