"""Former names, until their callers have moved."""

from typing import Any

from ppce.models import files
from ppce.models.encoder import LazyEncoder as LazyEncoder


def model_contents(model: str, options: dict[str, Any]) -> list[object]:
    other = options.get("tokenizer")
    return [
        content_id(model, options.get("revision")),
        *([content_id(other, None)] if other else []),
    ]


def content_id(name: str, revision: str | None) -> object:
    try:
        return files.content_id(name, revision)
    except (OSError, ValueError):
        return None
