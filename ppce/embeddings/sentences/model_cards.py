"""The parts that the README.md of every exported model has."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ppce.support.private_paths import without_paths

_NOT_ON_THE_CARD = ("folder", "tokenizer", "weights", "parameters", "depth")
_ROUNDED_BY = {
    "sign": "codes = np.packbits(vectors > 0, axis=1)  # Compare them by Hamming's distance.",
    "int8": "largest = abs(vectors).max(axis=1, keepdims=True).clip(1e-30)\n"
    "codes = np.rint(127 * vectors / largest).astype(np.int8)  # Compare by cosine, as floats.",
}


def public_facts(source: Mapping[str, Any]) -> dict[str, Any]:
    """A model in a folder goes by the folder's name alone."""
    facts = {name: value for name, value in source.items() if name not in _NOT_ON_THE_CARD}
    return facts | {"model": Path(source.get("folder", "")).name or source["model"]}


def as_block(facts: object) -> str:
    """As JSON in an indented block, so that no name or template is taken for markup."""
    lines = json.dumps(without_paths(facts), indent=2).splitlines()
    return "\n".join(f"    {line}" for line in lines)


def how_to_round(rounding: str | None) -> str:
    """No library has a module for a method's last step "sign" or "int8"."""
    if rounding is None:
        return ""
    return f"""
The model gives floats. Take the method's last step, {rounding}, with NumPy:

```python
import numpy as np

{_ROUNDED_BY[rounding]}
```
"""
