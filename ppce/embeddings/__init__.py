"""From text to vectors: contexts, word embeddings, and the states of words and texts."""
