"""The command line, and what a notebook needs to run: settings, cache and output folder."""
