"""Turns what the probe, or another program on the board, has measured into a profile."""
