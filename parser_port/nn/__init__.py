"""Layers and padding that both packages use, and how a network runs on this host."""
