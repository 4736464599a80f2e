"""Text to `Profile`, one file a format."""
