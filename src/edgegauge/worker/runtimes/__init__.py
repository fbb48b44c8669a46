"""One file a runtime. A file whose name starts with an underscore is part of another."""
