"""Makes the files that take a model into firmware, or into a Linux application."""
