"""One vector for each word, averaged over its contexts in a corpus."""
