"""The code that the benchmarks share: timing, worker processes, test inputs and reports."""
