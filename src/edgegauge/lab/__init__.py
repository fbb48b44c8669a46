"""A queue in front of shared devices: its server, its agents and its client."""
