"""Storage and text, which both packages stand on: atomic files, lines, and saved weights."""
