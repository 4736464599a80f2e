"""The engines behind the VX delegate: the i.MX 8M Plus NPU, and the GPUs of the 8M family."""
