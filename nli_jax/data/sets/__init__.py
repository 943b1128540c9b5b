"""Finds and reads the data sets that can be given by name, such as `snli` or `tfds:NAME`."""
