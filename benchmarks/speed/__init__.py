"""The parts of `benchmarks.run`, and the benchmarks of overhead and scale."""
