"""The picture of one pair's alignment and trees."""
