"""Other tools and stopwatches, for the speed benchmark alone."""

__all__ = ["jobs", "peers", "timing", "workloads"]
