"""A grid of runs: planned, estimated, and carried out on this machine or through a scheduler."""
