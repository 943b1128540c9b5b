"""The nli-jax command, for use from a clone."""

from nli_jax.cli import main

if __name__ == "__main__":
    main()
