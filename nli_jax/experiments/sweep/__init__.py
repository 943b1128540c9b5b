"""Plans and trains configs x seeds x settings."""
