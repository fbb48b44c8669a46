"""A phone and a board for the tests: real daemons, each in namespaces of its own."""
