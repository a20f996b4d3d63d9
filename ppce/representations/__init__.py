"""From a corpus and a model to word embeddings."""
