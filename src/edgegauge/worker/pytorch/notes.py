"""The file in a .pt2 archive that holds what a repository's configuration said."""

NOTES = "edgegauge.json"
