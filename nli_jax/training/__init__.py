"""One step, loop and checkpoint mechanism for every task."""
