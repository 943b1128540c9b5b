"""Runs the nli-jax command from a clone, without installing it."""

from nli_jax.cli import main

if __name__ == "__main__":
    main()
