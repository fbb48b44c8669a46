"""The search among threads, cores and options."""
