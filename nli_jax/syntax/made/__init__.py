"""Makes extra training pairs by applying rules to the parse trees of training sentences."""
