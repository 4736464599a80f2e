"""Views for the terminal, one file a result."""
