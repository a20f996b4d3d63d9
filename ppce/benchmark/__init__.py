"""Other tools and stopwatches, for the speed benchmark alone."""

__all__ = ["peers", "timing", "workloads"]
