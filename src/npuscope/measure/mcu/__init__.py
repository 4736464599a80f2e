"""Drives NXP's model runner firmware on a microcontroller."""
