"""The known runtimes, the parsing of `-r`, and snippets."""
