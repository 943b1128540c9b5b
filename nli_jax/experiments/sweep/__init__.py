"""Plans and trains every combination of configs, seeds and settings."""
