"""Language models: each runtime's adapter, teacher forcing, and the converters' scripts."""
