"""Reads the calls that `edgegauge capture` recorded. docs/capture.md has the folder's format."""
