"""Plain functions from graphs and profiles to decisions."""
