"""File handling that both packages use: atomic writes, text files and saved weights."""
