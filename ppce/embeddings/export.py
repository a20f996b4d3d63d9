"""Write an embedder as a sentence-transformers folder of stock modules."""

import copy
import json
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ppce import __version__
from ppce.embeddings.sentence_head import Head
from ppce.embeddings.sentence_plan import Plan
from ppce.errors import InputError, first_line
from ppce.files import PathLike, write_text
from ppce.models.text_pass import TextReader
from ppce.postprocess.stages import Affine, unit_rows

if TYPE_CHECKING:
    from ppce.embeddings.embedder import Embedder

_MODES = {"mean": "mean", "max": "max", "cls": "cls", "last": "lasttoken"}
_LEAST_COSINE = 0.9999
_SAMPLES = [
    "River",
    "The old book was good.",
    "Is it 4 o'clock?\nNo.",
    "a long day by the river " * 9,
]


def obstacle(embedder: "Embedder") -> str | None:
    plan = embedder._plan
    first, *others = plan.parts
    is_bare_last = first.pooling == "last" and not first.special_tokens
    obstacles = {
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


def write(embedder: "Embedder", folder: PathLike) -> None:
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
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise InputError(
            "Exporting needs sentence-transformers. Run: pip install 'sentence-transformers>=6.3'"
        ) from error
    from ppce.models.checkpoints import quietly

    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as scratch, quietly():
        cut, staged = Path(scratch, "cut"), Path(scratch, "whole")
        own_code = {"trust_remote_code": embedder.trust_remote_code}
        prompt = _bos(reader) + reader.before
        try:
            modules = [_transformer(reader, head.plan, cut, own_code), *_modules(reader, head)]
        except (ValueError, TypeError, NotImplementedError) as error:
            raise InputError(f"Could not export {name} ({first_line(error)}).") from error
        prompts = {"prompts": dict.fromkeys(["query", "document"], prompt)}
        whole = SentenceTransformer(
            modules=modules,
            device="cpu",
            default_prompt_name="query" if prompt else None,
            **prompts,
        )
        whole.save(str(staged), create_model_card=False)
        theirs = SentenceTransformer(str(staged), device="cpu", **own_code).encode(_SAMPLES)
        cosine = np.vecdot(unit_rows(theirs), unit_rows(embedder.encode(_SAMPLES))).min()
        if not cosine >= _LEAST_COSINE:
            raise InputError(
                f"sentence-transformers does not reproduce this embedder of {name}: the cosine is "
                f"{cosine:.4f}, so nothing was written. Try dtype float32, or the last layer."
            )
        write_text(staged / "README.md", _card(embedder, head, reader, theirs.shape[1]))
        for weights in staged.rglob("*.safetensors"):  # safetensors makes its files private.
            weights.chmod((staged / "config.json").stat().st_mode)
        staged.replace(target)


def _bos(reader: TextReader) -> str:
    """The token that the option `bos` adds, and the tokenizer itself does not."""
    tokenizer = reader.encoder.tokenizer
    is_added = (
        reader.frame.before
        and not tokenizer("a", return_special_tokens_mask=True)["special_tokens_mask"][0]
    )
    return tokenizer.bos_token if is_added else ""


def _transformer(reader: TextReader, plan: Plan, folder: Path, own_code: dict[str, bool]) -> Any:
    from sentence_transformers.sentence_transformer.modules import Transformer

    encoder, deepest = reader.encoder, plan.layers[-1]
    config, tokenizer = copy.deepcopy(encoder.model.config), copy.deepcopy(encoder.tokenizer)
    # Layer 0 is the first block's input, which a model with no block does not report.
    config.num_hidden_layers = blocks = max(deepest, 1)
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
    options = dict.fromkeys(["model_kwargs", "processor_kwargs", "config_kwargs"], own_code)
    return Transformer(str(folder), do_lower_case=plan.reading.lower_case, **copy.deepcopy(options))


def _modules(reader: TextReader, head: Head) -> list[Any]:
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
        blocks = max(plan.layers[-1], 1)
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


def _card(embedder: "Embedder", head: Head, reader: TextReader, dim: int) -> str:
    source = embedder.source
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
    blocks = f"{max(head.plan.layers[-1], 1)} of the {reader.encoder.depth}"
    # As JSON in an indented block, so that no name or template is taken for markup.
    listed = "\n".join(f"    {line}" for line in json.dumps(facts, indent=2).splitlines())
    return f"""---
library_name: sentence-transformers
pipeline_tag: sentence-similarity
---

# A sentence embedding of {dim} dimensions

ppce {__version__} made it from a pretrained model, without training any weight. It keeps
{blocks} blocks of that model, and that model's licence applies to it.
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
