"""Streaming moments, the post-processing methods and their chains."""
