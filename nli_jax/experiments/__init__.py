"""Many runs at once: sweeps, their records, and reports on them."""
