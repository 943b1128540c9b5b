"""Layers, padding and device handling that both packages use."""
