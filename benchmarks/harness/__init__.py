"""The code that the benchmarks share: timing, worker processes, made-up inputs and reports."""
