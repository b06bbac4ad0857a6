"""Small float32 neural networks that run inside the compiled loop."""
