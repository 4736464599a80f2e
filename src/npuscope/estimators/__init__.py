"""Graph and target to profile, one module an engine family."""
