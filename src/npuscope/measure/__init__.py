"""Runs models on devices: this machine, Linux boards over SSH, and MCUs."""
