"""A saved model at work: its readers, pipeline, predictor and folder."""
