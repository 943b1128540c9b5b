"""Tables and curves from the records of runs."""
