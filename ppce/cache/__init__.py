"""Results kept on disk, with locks and checkpoints."""
