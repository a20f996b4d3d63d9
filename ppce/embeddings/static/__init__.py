"""A vector for each piece of a vocabulary: a text embedder with no transformer in it."""
