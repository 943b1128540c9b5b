"""Tasks that are built on an NLI model's logits: zero-shot classification and claim checking."""
