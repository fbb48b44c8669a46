"""`edgegauge capture`: records what a program asks of its models."""
