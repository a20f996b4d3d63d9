"""Write an embedder as a sentence-transformers folder of stock modules."""

import copy
import json
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ppce import __version__
from ppce.embeddings.sentences.head import Head
from ppce.embeddings.sentences.plan import Plan
from ppce.models.texts import TextReader
from ppce.postprocess.stages import Affine
from ppce.support.errors import InputError, first_line
from ppce.support.files import PathLike, write_text
from ppce.support.ownership import check_folder, publish, staging_in
from ppce.support.private_paths import without_paths
from ppce.support.resources import require_disk

_MODES = {"mean": "mean", "max": "max", "cls": "cls", "last": "lasttoken"}
_MOST_ERROR = 0.014  # As a share of a vector's length. It allows a cosine of 0.9999.
_NOT_ON_THE_CARD = ("folder", "tokenizer", "weights", "parameters", "depth")
_SAMPLES = [
    "River",
    "The old book was good.",
    "Is it 4 o'clock?\nNo.",
    "a long day by the river " * 9,
]


def obstacle(plan: Plan) -> str | None:
    (first, *others), reading = plan.parts, plan.readings.text
    is_bare_last = first.pooling == "last" and not first.special_tokens
    obstacles = {
        "a chat template": reading.chat,
        "a template with words after the text": bool(reading.after),
        "a list of poolings": any(part.pooling != first.pooling for part in others),
        f'pooling="{first.pooling}"': first.pooling not in _MODES,
        'pooling="max" over several layers': first.pooling == "max" and bool(others),
        'pooling="max" without special tokens': first.pooling == "max" and not first.special_tokens,
        'pooling="last" without the special token that ends each text': is_bare_last
        and bool(TextReader(plan.encoder, reading).frame.after),
        'mix="zscore"': plan.mix == "zscore",
        f"the method {plan.label}, which is your own code": not isinstance(plan.method, str),
    }
    return next((name for name, is_there in obstacles.items() if is_there), None)


def write(embedder: Any, folder: PathLike) -> None:
    """The files appear only once they give the embedder's vectors."""
    check_folder(target := Path(folder).expanduser(), "export")
    if found := obstacle(embedder._plan):
        raise InputError(
            f"The stock modules of sentence-transformers can't express {found}. Export an "
            "embedder without it."
        )
    if not find_spec("sentence_transformers"):
        raise InputError(
            "Exporting needs sentence-transformers. Run: pip install 'sentence-transformers>=6.3'"
        )
    from ppce.models.checkpoints import quietly

    head, place = embedder._head(), target if target.is_dir() else target.parent
    encoder = head.plan.encoder
    # Layer 0 is the first block's input, which a model with no block does not report.
    fewest = max(head.plan.layers[-1], 1)
    # Some models, such as BLOOM, normalise their last block's output whatever their config says.
    for blocks in range(fewest, min(fewest + 1, encoder.depth) + 1):
        with staging_in(place) as staged, staging_in(place) as scratch, quietly():
            size = 2 * encoder.model.get_memory_footprint()
            require_disk(place, size, f"Exporting {encoder.name}", "Choose another disk.")
            try:
                _save(staged, scratch, head, blocks)
                error = _largest_error(staged, embedder)
            except Exception as cause:  # On a full disk, each library raises an error of its own.
                raise InputError(f"Could not export to {target} ({first_line(cause)}).") from cause
            if error <= _MOST_ERROR:
                write_text(staged / "README.md", _card(embedder, head, blocks))
                return publish(staged, target, "export", last="modules.json")
    raise InputError(
        f"sentence-transformers does not reproduce this embedder of {encoder.name}: a vector is "
        f"off by {error:.1%}, so nothing was written. Try dtype float32, or the last layer."
    )


def _save(folder: Path, scratch: Path, head: Head, blocks: int) -> None:
    from sentence_transformers import SentenceTransformer

    plan, (own, query, document) = head.plan, head.plan.readings
    reader = TextReader(plan.encoder, own)
    prompts = plan.recipe.prompts | {"query": query.before, "document": document.before}
    default = next((name for name, prompt in prompts.items() if prompt == own.before), "text")
    if has_default := bool(_bos(reader) + own.before):
        prompts[default] = own.before
    SentenceTransformer(
        modules=[_transformer(reader, plan, blocks, scratch), *_modules(reader, head, blocks)],
        device="cpu",
        prompts={name: _bos(reader) + prompt for name, prompt in prompts.items()},
        default_prompt_name=default if has_default else None,
        similarity_fn_name=plan.recipe.similarity,
    ).save(str(folder), create_model_card=False)
    for weights in folder.rglob("*.safetensors"):  # safetensors makes its files private.
        weights.chmod((folder / "config.json").stat().st_mode)
    for file in (folder / "config.json", folder / "tokenizer_config.json"):
        write_text(file, json.dumps(without_paths(json.loads(file.read_bytes())), indent=2))


def _largest_error(folder: Path, embedder: Any) -> float:
    """Of the saved model's vectors in each role, once it is loaded again."""
    from sentence_transformers import SentenceTransformer

    trusts = bool(embedder._encoder.options["trust_remote_code"])
    loaded = SentenceTransformer(str(folder), device="cpu", trust_remote_code=trusts)
    ways = {"text": loaded.encode, "query": loaded.encode_query, "document": loaded.encode_document}
    theirs = np.concatenate([encode(_SAMPLES) for encode in ways.values()])
    ours = np.concatenate([embedder.encode(_SAMPLES, role=role) for role in ways])
    return float(np.max(np.linalg.norm(theirs - ours, axis=1) / np.linalg.norm(ours, axis=1)))


def _bos(reader: TextReader) -> str:
    """The token that the option `bos` adds, and the tokenizer itself does not."""
    tokenizer = reader.encoder.tokenizer
    is_added = (
        reader.frame.before
        and not tokenizer("a", return_special_tokens_mask=True)["special_tokens_mask"][0]
    )
    return tokenizer.bos_token if is_added else ""


def _transformer(reader: TextReader, plan: Plan, blocks: int, folder: Path) -> Any:
    from sentence_transformers.sentence_transformer.modules import Transformer

    encoder, deepest = reader.encoder, plan.layers[-1]
    config, tokenizer = copy.deepcopy(encoder.model.config), copy.deepcopy(encoder.tokenizer)
    config.num_hidden_layers = blocks
    if getattr(config, "layer_types", None):
        config.layer_types = config.layer_types[:blocks]
    config.output_hidden_states = plan.layers != [encoder.depth]
    if deepest < encoder.depth:  # Or a decoder's final normalisation would land on that layer.
        config.tie_last_hidden_states = False
    tokenizer.padding_side, tokenizer.chat_template = "right", None
    tokenizer.pad_token = tokenizer.convert_ids_to_tokens(encoder.pieces.pad_id)
    tokenizer.model_max_length = reader.max_length
    tokenizer.save_pretrained(folder)
    encoder.model.save_pretrained(folder)
    config.save_pretrained(folder)  # The weights of the blocks that it leaves out are not loaded.
    options: dict[str, Any] = {
        part: {"trust_remote_code": bool(encoder.options["trust_remote_code"])}
        for part in ("model_kwargs", "processor_kwargs", "config_kwargs")
    }
    module = Transformer(str(folder), do_lower_case=plan.recipe.lower_case, **options)
    if config.is_encoder_decoder:  # Its encoder was saved alone, so under other weights' names.
        module.model.get_encoder().load_state_dict(encoder.model.state_dict(), strict=False)
    return module


def _modules(reader: TextReader, head: Head, blocks: int) -> list[Any]:
    """Those that follow the transformer."""
    import torch
    from sentence_transformers.sentence_transformer import modules as stock

    def dense(weight: np.ndarray, bias: np.ndarray, activation: str = "Identity") -> Any:
        weights, biases = (
            torch.tensor(one, dtype=torch.float32).contiguous() for one in (weight, bias)
        )
        function = getattr(torch.nn, activation)()
        return stock.Dense(*weight.shape[::-1], True, function, weights, biases)

    plan, dim, part, found = head.plan, reader.encoder.dim, head.plan.parts[0], []
    if plan.layers != [reader.encoder.depth]:
        shares = np.bincount([one.layer for one in plan.parts], minlength=blocks + 1)
        weights = torch.nn.Parameter(torch.tensor(shares, dtype=torch.float32))
        found.append(stock.WeightedLayerPooling(dim, blocks, 0, weights))
    by_id = np.ones(len(reader.pieces.tokenizer)) if head.idf is None else head.idf.copy()
    by_id[reader.specials] *= part.special_tokens
    if part.pooling == "mean" and (by_id != 1).any():
        pieces = reader.encoder.tokenizer.convert_ids_to_tokens(list(range(len(by_id))))
        found.append(stock.WordWeights(pieces, dict(zip(pieces, by_id.tolist(), strict=True))))
    found.append(stock.Pooling(dim, _MODES[part.pooling], plan.recipe.pools_prompt))
    found += [dense(*layer) for layer in plan.recipe.dense if plan.is_last_layer]
    found += [stock.Normalize()] * plan.recipe.normalises
    for stage in head.transform.stages_ if head.transform else [None] * (plan.label != "raw"):
        if isinstance(stage, Affine):
            found.append(dense(stage._linear(np.eye(len(stage.left))).T, stage.offset))
        else:
            found.append(stock.Normalize())
    return found


def _card(embedder: Any, head: Head, blocks: int) -> str:
    source, encoder = embedder.source, head.plan.encoder
    facts = {name: value for name, value in source.items() if name not in _NOT_ON_THE_CARD}
    facts["model"] = Path(source.get("folder", "")).name or source["model"]
    facts["max_length"] = TextReader(encoder, head.plan.readings.text).max_length
    if head.transform:
        facts["texts_that_the_method_was_fitted_on"] = head.transform.source_["rows"]
    # As JSON in an indented block, so that no name or template is taken for markup.
    listed = "\n".join(f"    {line}" for line in json.dumps(facts, indent=2).splitlines())
    return f"""---
library_name: sentence-transformers
pipeline_tag: sentence-similarity
---

# A sentence embedding of {embedder._n_features_out} dimensions

ppce {__version__} made it from a pretrained model, without training any weight. It keeps
{blocks} of the {encoder.depth} blocks of that model, and that model's licence applies to it.
The chosen layers are averaged and pooled, and the method then post-processes the vector:

{listed}

It needs sentence-transformers, and not ppce:

```python
from sentence_transformers import SentenceTransformer

model = SentenceTransformer("path/to/this/folder")
vectors = model.encode(["A fine film.", "A dull one."])
model.similarity(vectors, vectors)
```

For a search, use `encode_query` and `encode_document`.
"""
