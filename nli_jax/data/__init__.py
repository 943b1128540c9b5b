"""Files and named sets to labelled pairs, and pairs to batches."""
