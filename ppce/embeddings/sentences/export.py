"""Write an embedder as a sentence-transformers folder of stock modules."""

import copy
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules as stock

from ppce import __version__
from ppce.embeddings.sentences.model_cards import as_block, how_to_round, public_facts
from ppce.embeddings.sentences.plan import Plan
from ppce.models.checkpoints import quietly
from ppce.models.texts import TextReader
from ppce.postprocess.stages import Affine
from ppce.support.errors import InputError, first_line
from ppce.support.files import PathLike, write_text
from ppce.support.ownership import check_folder, publish, staging_in
from ppce.support.private_paths import without_paths
from ppce.support.resources import require_disk

_MOST_ERROR = 0.014  # As a share of a vector's length. It allows a cosine of 0.9999.
_SAMPLES = [
    "River",
    "The old book was good.",
    "Is it 4 o'clock?\nNo.",
    "a long day by the river " * 9,
]


def write(embedder: Any, folder: PathLike) -> None:
    """The files appear only once they give the embedder's vectors."""
    check_folder(target := Path(folder).expanduser(), "export")
    plan, place = embedder._fitted_plan(), target if target.is_dir() else target.parent
    encoder = plan.encoder
    # Layer 0 is the first block's input, which a model with no block does not report.
    fewest = max(*plan.layers, 1)
    # Some models, such as BLOOM, normalise their last block's output whatever their config says.
    for blocks in range(fewest, min(fewest + 1, encoder.depth) + 1):
        with staging_in(place) as staged, staging_in(place) as scratch, quietly():
            size = 2 * encoder.model.get_memory_footprint()
            require_disk(place, size, f"Exporting {encoder.name}", "Choose another disk.")
            try:
                _save(staged, scratch, plan, blocks)
                error = _largest_error(staged, replace(plan, rounding=None))
            except Exception as cause:  # On a full disk, each library raises an error of its own.
                raise InputError(f"Could not export to {target} ({first_line(cause)}).") from cause
            if error <= _MOST_ERROR:
                write_text(staged / "README.md", _card(embedder, plan, blocks))
                return publish(staged, target, "export", last="modules.json")
    raise InputError(
        f"sentence-transformers does not reproduce this embedder of {encoder.name}: a vector is "
        f"off by {error:.1%}, so nothing was written. Try dtype float32, or the last layer."
    )


def _save(folder: Path, scratch: Path, plan: Plan, blocks: int) -> None:
    own, query, document = (reading.before for reading in plan.readings.values())
    reader = TextReader(plan.encoder, plan.readings["text"])
    prompts = plan.recipe.prompts | {"query": query, "document": document}
    default = next((name for name, prompt in prompts.items() if prompt == own), "text")
    bos = _bos(reader)
    prompts |= {default: own} if bos + own else {}
    SentenceTransformer(
        modules=[_transformer(reader, plan, blocks, scratch), *_modules(reader, plan, blocks)],
        device="cpu",
        prompts={name: bos + prompt for name, prompt in prompts.items()},
        default_prompt_name=default if bos + own else None,
        similarity_fn_name=plan.recipe.similarity,
    ).save(str(folder), create_model_card=False)
    for weights in folder.rglob("*.safetensors"):  # safetensors makes its files private.
        weights.chmod((folder / "config.json").stat().st_mode)
    for file in (folder / "config.json", folder / "tokenizer_config.json"):
        write_text(file, json.dumps(without_paths(json.loads(file.read_bytes())), indent=2))


def _largest_error(folder: Path, plan: Plan) -> float:
    """Of the saved model's vectors in each role, once it is loaded again."""
    trusts = bool(plan.encoder.options["trust_remote_code"])
    loaded = SentenceTransformer(str(folder), device="cpu", trust_remote_code=trusts)
    ways = {"text": loaded.encode, "query": loaded.encode_query, "document": loaded.encode_document}
    theirs = np.concatenate([encode(_SAMPLES) for encode in ways.values()])
    ours = np.concatenate(
        [plan.vectors(one) for role in ways for one in plan.pooled(_SAMPLES, role)]
    )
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
    encoder = reader.encoder
    config, tokenizer = copy.deepcopy(encoder.model.config), copy.deepcopy(encoder.tokenizer)
    config.num_hidden_layers = blocks
    if getattr(config, "layer_types", None):
        config.layer_types = config.layer_types[:blocks]
    config.output_hidden_states = plan.layers != (encoder.depth,)
    if max(plan.layers) < encoder.depth:  # Or a final normalisation would land on that layer.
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
    module = stock.Transformer(str(folder), do_lower_case=plan.recipe.lower_case, **options)
    if config.is_encoder_decoder:  # Its encoder was saved alone, so under other weights' names.
        module.model.get_encoder().load_state_dict(encoder.model.state_dict(), strict=False)
    return module


def _modules(reader: TextReader, plan: Plan, blocks: int) -> list[Any]:
    """Those that follow the transformer."""
    dim, pooling, modules = plan.encoder.dim, plan.poolings[0], []
    if plan.layers != (plan.encoder.depth,):
        shares = torch.tensor(np.bincount(plan.layers, minlength=blocks + 1), dtype=torch.float32)
        modules.append(stock.WeightedLayerPooling(dim, blocks, 0, torch.nn.Parameter(shares)))
    if plan.idf is not None:
        pieces = plan.encoder.tokenizer.convert_ids_to_tokens(list(range(len(plan.idf))))
        skipped = [] if pooling.special_tokens else reader.specials
        weights = {piece: 0 if n in skipped else plan.idf[n] for n, piece in enumerate(pieces)}
        modules.append(stock.WordWeights(pieces, weights))
    mode = "lasttoken" if pooling.name == "last" else pooling.name
    modules.append(stock.Pooling(dim, mode, plan.recipe.pools_prompt))
    modules += [_dense(*layer) for layer in plan.dense]
    if plan.normalises:
        modules.append(stock.Normalize())
    for stage in plan.transform.stages_ if plan.transform else []:
        if isinstance(stage, Affine):
            modules.append(_dense(stage._linear(np.eye(len(stage.left))).T, stage.offset))
        else:
            modules.append(stock.Normalize())
    return modules


def _dense(weight: np.ndarray, bias: np.ndarray, activation: str = "Identity") -> Any:
    tensors = (torch.tensor(one, dtype=torch.float32).contiguous() for one in (weight, bias))
    return stock.Dense(*weight.shape[::-1], True, getattr(torch.nn, activation)(), *tensors)


def _card(embedder: Any, plan: Plan, blocks: int) -> str:
    facts, encoder = public_facts(embedder.source), plan.encoder
    facts["max_length"] = TextReader(encoder, plan.readings["text"]).max_length
    if plan.transform:
        facts["texts_that_the_method_was_fitted_on"] = plan.transform.source_["rows"]
    return f"""---
library_name: sentence-transformers
pipeline_tag: sentence-similarity
---

# A sentence embedding of {embedder._n_features_out} dimensions

ppce {__version__} made it from a pretrained model, without training any weight. It keeps
{blocks} of the {encoder.depth} blocks of that model, and that model's licence applies to it.
The chosen layers are averaged and pooled, and the method then post-processes the vector:

{as_block(facts)}

It needs sentence-transformers, and not ppce:

```python
from sentence_transformers import SentenceTransformer

model = SentenceTransformer("path/to/this/folder")
vectors = model.encode(["A fine film.", "A dull one."])
model.similarity(vectors, vectors)
```

For a search, use `encode_query` and `encode_document`.
{how_to_round(plan.rounding)}"""
