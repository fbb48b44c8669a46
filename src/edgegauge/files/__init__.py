"""Care for the user's files: inputs are kept, outputs are whole, and paths stay private."""
