"""Scores of representations, and the table that holds them."""
