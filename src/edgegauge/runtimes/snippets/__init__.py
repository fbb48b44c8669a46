"""One file a runtime: Python that applies a setup through that runtime's own API."""
