"""`profile`: time by operator, and the first wrong one."""
