"""Each flag with its range, for the command line, the Python API, suites and the lab."""
