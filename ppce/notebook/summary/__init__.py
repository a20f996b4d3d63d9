"""The runs in a folder as one table, for the summary notebook to show."""
