"""Files of pairs, in every format that we read."""
