"""Candidates in, one confirmed choice out: what `tune` and `quantize` share."""
