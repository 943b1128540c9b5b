"""Arrays to logits. A model knows no file, config, loss or device.

Each is called as `model(inputs, syntax, rngs)`; dropout is on when `rngs` is given.
"""
