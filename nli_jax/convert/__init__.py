"""Foreign checkpoints to ours."""
