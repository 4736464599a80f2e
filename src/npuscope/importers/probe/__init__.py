"""The raw output of the probe, as a profile."""
