"""Folders, the cache, and the environments that `install` makes."""
