"""Write an embedder as a sentence-transformers folder of stock modules."""

import copy
import json
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ppce import __version__
from ppce.embeddings.sentences.head import Head
from ppce.embeddings.sentences.options import Plan
from ppce.models.text_pass import TextReader
from ppce.postprocess.stages import Affine, unit_rows
from ppce.support.errors import InputError, first_line
from ppce.support.files import PathLike, write_text

_MODES = {"mean": "mean", "max": "max", "cls": "cls", "last": "lasttoken"}
_LEAST_COSINE = 0.9999
_SAMPLES = [
    "River",
    "The old book was good.",
    "Is it 4 o'clock?\nNo.",
    "a long day by the river " * 9,
]


def obstacle(embedder: Any) -> str | None:
    plan = embedder._plan
    first, *others = plan.parts
    is_bare_last = first.pooling == "last" and not first.special_tokens
    obstacles = {
        "a chat template": plan.reading.chat,
        "a template with words after the text": bool(plan.reading.after),
        "a list of poolings": any(part.pooling != first.pooling for part in others),
        f'pooling="{first.pooling}"': first.pooling not in _MODES,
        'pooling="max" over several layers': first.pooling == "max" and bool(others),
        'pooling="max" without special tokens': first.pooling == "max" and not first.special_tokens,
        'pooling="last" without the special token that ends each text': is_bare_last
        and bool(embedder._reader().frame.after),
        'mix="zscore"': plan.mix == "zscore",
        f"the method {plan.label}, which is your own code": not isinstance(plan.method, str),
    }
    return next((name for name, is_there in obstacles.items() if is_there), None)


def write(embedder: Any, folder: PathLike) -> None:
    """The folder appears whole, and only once it gives the embedder's vectors."""
    target, name = Path(folder).expanduser(), embedder.source["model"]
    if found := obstacle(embedder):
        raise InputError(
            f"The stock modules of sentence-transformers can't express {found}. Export an "
            "embedder without it."
        )
    if target.exists() and not (target.is_dir() and not any(target.iterdir())):
        raise InputError(f"{target} already exists. Name a new folder, or remove that one.")
    head, reader = embedder._head(), embedder._reader()
    if not find_spec("sentence_transformers"):
        raise InputError(
            "Exporting needs sentence-transformers. Run: pip install 'sentence-transformers>=6.3'"
        )
    from ppce.models.checkpoints import quietly

    # Layer 0 is the first block's input, which a model with no block does not report.
    fewest, ours = max(head.plan.layers[-1], 1), unit_rows(embedder.encode(_SAMPLES))
    target.parent.mkdir(parents=True, exist_ok=True)
    # Some models, such as BLOOM, normalise their last block's output whatever their config says.
    for blocks in range(fewest, min(fewest + 1, reader.encoder.depth) + 1):
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as scratch, quietly():
            staged = Path(scratch, "whole")
            try:
                theirs = _save(staged, reader, head, blocks, embedder.trust_remote_code)
            except (ValueError, TypeError, NotImplementedError) as error:
                raise InputError(f"Could not export {name} ({first_line(error)}).") from error
            if (cosine := np.vecdot(unit_rows(theirs), ours).min()) >= _LEAST_COSINE:
                card = _card(embedder.source, head, reader, blocks, dim=ours.shape[1])
                write_text(staged / "README.md", card)
                staged.replace(target)
                return
    raise InputError(
        f"sentence-transformers does not reproduce this embedder of {name}: the cosine is "
        f"{cosine:.4f}, so nothing was written. Try dtype float32, or the last layer."
    )


def _save(folder: Path, reader: TextReader, head: Head, blocks: int, trusts: bool) -> np.ndarray:
    """Returns what the saved model gives for the samples, once it is loaded again."""
    from sentence_transformers import SentenceTransformer

    prompt = _bos(reader) + reader.before
    transformer = _transformer(reader, head.plan, blocks, folder.with_name("cut"), trusts)
    whole = SentenceTransformer(
        modules=[transformer, *_modules(reader, head, blocks)],
        device="cpu",
        prompts=dict.fromkeys(["query", "document"], prompt),
        default_prompt_name="query" if prompt else None,
    )
    whole.save(str(folder), create_model_card=False)
    for weights in folder.rglob("*.safetensors"):  # safetensors makes its files private.
        weights.chmod((folder / "config.json").stat().st_mode)
    loaded = SentenceTransformer(str(folder), device="cpu", trust_remote_code=trusts)
    return np.asarray(loaded.encode(_SAMPLES))


def _bos(reader: TextReader) -> str:
    """The token that the option `bos` adds, and the tokenizer itself does not."""
    tokenizer = reader.encoder.tokenizer
    is_added = (
        reader.frame.before
        and not tokenizer("a", return_special_tokens_mask=True)["special_tokens_mask"][0]
    )
    return tokenizer.bos_token if is_added else ""


def _transformer(reader: TextReader, plan: Plan, blocks: int, folder: Path, trusts: bool) -> Any:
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
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.convert_ids_to_tokens(encoder._pieces.pad_id)
    tokenizer.model_max_length = reader.max_length
    tokenizer.save_pretrained(folder)
    encoder.model.save_pretrained(folder)
    config.save_pretrained(folder)  # The weights of the blocks that it leaves out are not loaded.
    parts = ("model_kwargs", "processor_kwargs", "config_kwargs")
    options: dict[str, Any] = {part: {"trust_remote_code": trusts} for part in parts}
    module = Transformer(str(folder), do_lower_case=plan.reading.lower_case, **options)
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
    by_id = reader.weight_of_each_id(part.view(head.idf))
    if part.pooling == "mean" and (by_id != 1).any():
        pieces = reader.encoder.tokenizer.convert_ids_to_tokens(list(range(len(by_id))))
        found.append(stock.WordWeights(pieces, dict(zip(pieces, by_id.tolist(), strict=True))))
    found.append(stock.Pooling(dim, _MODES[part.pooling], plan.reading.pools_before))
    found += [dense(*layer) for layer in head.recipe.dense if plan.has_dense]
    found += [stock.Normalize()] * head.recipe.normalises
    for stage in head.transform.stages_ if head.transform else [None] * (plan.label != "raw"):
        if isinstance(stage, Affine):
            found.append(dense(stage._linear(np.eye(len(stage.left))).T, stage.offset))
        else:
            found.append(stock.Normalize())
    return found


def _card(source: dict[str, Any], head: Head, reader: TextReader, blocks: int, dim: int) -> str:
    is_local = Path(source["model"]).is_dir()
    shown = (
        "revision",
        "layers",
        "pooling",
        "special_tokens",
        "piece_weights",
        "template",
        "method",
    )
    facts = {"model": Path(source["model"]).name if is_local else source["model"]}
    facts |= {name: source[name] for name in shown} | {"max_length": reader.max_length}
    if head.transform:
        facts["texts_that_the_method_was_fitted_on"] = head.transform.source_["rows"]
    # As JSON in an indented block, so that no name or template is taken for markup.
    listed = "\n".join(f"    {line}" for line in json.dumps(facts, indent=2).splitlines())
    return f"""---
library_name: sentence-transformers
pipeline_tag: sentence-similarity
---

# A sentence embedding of {dim} dimensions

ppce {__version__} made it from a pretrained model, without training any weight. It keeps
{blocks} of the {reader.encoder.depth} blocks of that model, and that model's licence applies to it.
The chosen layers are averaged and pooled, and the method then post-processes the vector:

{listed}

Compare its vectors by their cosine. It needs sentence-transformers, and not ppce:

```python
from sentence_transformers import SentenceTransformer

model = SentenceTransformer("path/to/this/folder")
vectors = model.encode(["A fine film.", "A dull one."])
model.similarity(vectors, vectors)
```
"""
