"""Times nli-jax beside PyTorch. `python -m benchmarks.run --help` lists the options."""
