"""TFLite Micro on Cortex-M, as NXP ships it with CMSIS-NN: what it runs, and its memory, code and time."""
