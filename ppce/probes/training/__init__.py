"""The one training loop, for everything that is trained by gradient steps."""
