"""Where things run. A target starts processes and holds files, and knows no runtime."""
