"""Which models of a setup are fine-tuned copies of another."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

from ppce.support.errors import unknown

# Unrelated models agree on about half of their weights' signs.
_LEAST_AGREEMENT = 0.85
_PRETRAINING_HEADS = ("ForMaskedLM", "ForPreTraining", "LMHeadModel", "ForCausalLM")

Sources = Mapping[str, Mapping[str, Any]]


def check_base(base: str | None, models: list[str]) -> None:
    if base is not None and base not in models:
        raise unknown("base", base, models)


def fine_tuned_pairs(sources: Sources, base: str | None = None) -> list[tuple[str, str]]:
    """Each as (base, copy). With `base`, every other model of its depth counts as its copy."""
    if base is not None:
        depth = sources.get(base, {}).get("depth", -1)
        return [(base, m) for m, s in sources.items() if m != base and s.get("depth") == depth]

    def family(model: str) -> tuple[str, int]:
        return sources[model]["lineage"]["family"], sources[model]["depth"]

    def likeliest_base_first(model: str) -> tuple[Any, ...]:
        has_other_head = not sources[model]["lineage"]["head"].endswith(_PRETRAINING_HEADS)
        is_folder = sources[model].get("revision") is None
        return family(model), is_folder, has_other_head, len(model), model

    pairs = []
    known = sorted((m for m in sources if "lineage" in sources[m]), key=likeliest_base_first)
    for _, models in groupby(known, key=family):
        bases: list[str] = []
        for model in models:
            related = (
                b for b in bases if _agreement(sources[b], sources[model]) > _LEAST_AGREEMENT
            )
            if parent := next(related, None):
                pairs.append((parent, model))
            else:
                bases.append(model)
    return pairs


def _agreement(first: Mapping[str, Any], second: Mapping[str, Any]) -> float:
    one, other = first["lineage"]["signs"], second["lineage"]["signs"]
    return float(1 - (int(one, 16) ^ int(other, 16)).bit_count() / (4 * len(one)))
