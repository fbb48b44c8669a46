"""One question each: run, inspect, doctor."""
