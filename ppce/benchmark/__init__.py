"""Other tools and stopwatches, for the speed benchmark alone."""
