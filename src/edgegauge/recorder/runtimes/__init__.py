"""One module for each runtime. Its `wrap` gets the runtime's module once the program has it."""
