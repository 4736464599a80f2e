"""Talks to a hub from another machine."""
