"""What is trained: its data, starting weights, loss and scores."""
