"""Files and named sets to pairs, ids and batches; word vectors."""
