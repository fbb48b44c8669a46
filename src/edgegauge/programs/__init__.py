"""The makers' own benchmark programs: one file each, with its arguments and its parser."""
