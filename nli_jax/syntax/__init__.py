"""What a model needs from the parser for a pair, and its cache."""
