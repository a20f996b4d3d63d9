"""Sentence embedders, and their export."""
