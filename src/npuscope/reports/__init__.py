"""A finished result to text or file, one file a format."""
