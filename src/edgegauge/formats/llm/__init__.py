"""What is known of a language model's files without running it."""
