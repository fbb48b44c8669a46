"""One file a runtime: its adapter with the profiler on, and the reader of its trace."""
