"""What an object shows of itself in JupyterLab."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape

_NAMES_SHOWN = 8


def card(title: str, facts: Mapping[str, object]) -> str:
    """HTML, in which every fact stays text. One that is None or empty is left out."""
    cell = 'style="text-align: left"'
    rows = "".join(
        f"<tr><th {cell}>{escape(name)}</th><td {cell}>{escape(str(value))}</td></tr>"
        for name, value in facts.items()
        if value not in (None, "")
    )
    table = f"<b>{escape(title)}</b><table>{rows}</table>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{table}</div>'


def some_of(names: Sequence[str]) -> str:
    """Their number, and the first few."""
    more = ", …" * (len(names) > _NAMES_SHOWN)
    return f"{len(names):,}: {', '.join(names[:_NAMES_SHOWN])}{more}" if names else ""


def layers_text(layers: Iterable[int]) -> str:
    listed = list(layers)
    is_range = len(listed) > 2 and listed == list(range(listed[0], listed[-1] + 1))
    return f"{listed[0]} to {listed[-1]}" if is_range else ", ".join(map(str, listed))
