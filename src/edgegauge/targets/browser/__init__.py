"""A browser as a target. A relay on the host stands in for the supervisor, and serves a page."""
