"""The parts of running a suite file."""
