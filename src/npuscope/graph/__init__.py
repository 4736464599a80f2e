"""A checked `.tflite` file as operators and tensors."""
