"""Former names, until their callers have moved."""

from ppce.models.language_model import LazyModel as LazyModel
