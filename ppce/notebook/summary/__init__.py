"""What 90_summary needs to read many runs as one experiment."""
