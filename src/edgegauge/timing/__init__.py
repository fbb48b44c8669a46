"""The scheduler, pacing, sustained load and heat."""
