"""Several models on one chip: their load, responses, memory and power."""
