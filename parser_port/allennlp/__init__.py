"""AllenNLP's archives, and its biaffine parser as one of ours."""
