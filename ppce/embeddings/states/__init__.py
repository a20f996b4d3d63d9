"""Each layer's states of given texts, or of their words."""
