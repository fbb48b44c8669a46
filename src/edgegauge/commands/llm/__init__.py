"""`llm`: token rates of language models, and the quality that they cost."""
