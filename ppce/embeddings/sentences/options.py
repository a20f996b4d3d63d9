"""An embedder's options, checked against its model and filled in from the model's own recipe."""

from typing import Any

import numpy as np

from ppce.embeddings.sentences.plan import Plan, Pooling
from ppce.models.encoder import LazyEncoder
from ppce.models.recipe import Recipe
from ppce.models.texts import MASK, POOLINGS, Reading, template_parts
from ppce.postprocess.methods import named_methods
from ppce.support.errors import InputError, check_integer, unknown
from ppce.support.layers import choose_layers


def plan_of(embedder: Any, encoder: LazyEncoder, recipe: Recipe) -> Plan:
    if embedder.mix not in ("mean", "zscore"):
        raise unknown("mix", embedder.mix, ["mean", "zscore"])
    if embedder.weights not in (None, "idf"):
        raise unknown("weights", embedder.weights, ["idf"])
    ((label, method),) = named_methods([embedder.method]).items()
    readings = _readings(embedder, encoder, recipe)
    layers, names = zip(*_parts(embedder, encoder, recipe), strict=True)
    if embedder.weights and "mean" not in names:
        raise InputError('idf weights are for the pooling "mean" alone. Leave one of them out.')
    if "mask" in names and MASK not in readings["text"].before + readings["text"].after:
        raise InputError(
            f'The pooling "mask" needs a template with {MASK}, as in '
            f"'This sentence : \"{{text}}\" means {MASK} .'"
        )
    if "cls" in names and encoder.causal and recipe.pooling != "cls":
        raise InputError(
            f'{encoder.name} reads left to right, so it has no "cls" token that sees the text. '
            'Use pooling "last" or "mean".'
        )
    poolings = tuple(_pooling(name, embedder, recipe) for name in names)
    mix = embedder.mix if len(layers) > 1 else "mean"
    return Plan(encoder, recipe, readings, layers, poolings, mix, label, method)


def _readings(embedder: Any, encoder: LazyEncoder, recipe: Recipe) -> dict[str, Reading]:
    limit = recipe.max_length and min(recipe.max_length, encoder.longest)
    if embedder.max_length is not None:
        limit = check_integer("max_length", embedder.max_length, minimum=1)
    before, after = template_parts(embedder.template)
    own = recipe.prompts | {"text": recipe.prompt} if embedder.template is None else {}
    given = {"text": None, "query": embedder.query_prompt, "document": embedder.document_prompt}
    prompts = {role: own.get(role, "") if one is None else one for role, one in given.items()}
    if not all(isinstance(one, str) and "{text}" not in one for one in prompts.values()):
        raise InputError('A prompt is a string that is put before the text, such as "query: ".')
    bare = Reading("", after, limit, recipe.lower_case, recipe.pools_prompt, bool(embedder.chat))
    return {role: bare._replace(before=before + prompt) for role, prompt in prompts.items()}


def _parts(embedder: Any, encoder: LazyEncoder, recipe: Recipe) -> list[tuple[int, str]]:
    """Each layer, with the name of its pooling."""
    layers, pooling = embedder.layers, embedder.pooling or recipe.pooling
    if isinstance(pooling, str):
        layers, pooling = ["last" if layers is None else layers], [pooling]
    elif np.shape(layers) != (len(pooling),):
        raise InputError(
            "A list of poolings needs as many layers, as in layers=[1, 12], "
            'pooling=["mean", "mask"].'
        )
    return [
        (layer, name)
        for some, name in zip(layers, pooling, strict=True)
        for layer in choose_layers(some, range(encoder.depth + 1))
    ]


def _pooling(name: str, embedder: Any, recipe: Recipe) -> Pooling:
    if name not in POOLINGS:
        raise unknown("pooling", name, POOLINGS)
    special_tokens = embedder.special_tokens
    if name in ("cls", "mask", "first"):
        special_tokens = name != "first"
    elif special_tokens is None:
        special_tokens = name != "last" or recipe.pooling == "last"
    return Pooling(name, bool(special_tokens), bool(embedder.weights) and name == "mean")
