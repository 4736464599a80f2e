"""Cortex-A: TFLite with XNNPACK."""
