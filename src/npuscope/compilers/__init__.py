"""Runs and caches the vendors' compilers."""
