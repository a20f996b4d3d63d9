"""Write a static model as a folder that both Model2Vec and sentence-transformers load."""

import json
from pathlib import Path
from typing import Any

import pandas as pd
from safetensors.numpy import save

from ppce import __version__
from ppce.embeddings.sentences.model_cards import as_block, how_to_round, public_facts
from ppce.support.errors import InputError
from ppce.support.files import PathLike, write_text
from ppce.support.ownership import check_folder, publish, staging_in

_MODULES = [
    {"idx": 0, "name": "0", "path": ".", "type": "sentence_transformers.models.StaticEmbedding"},
    {
        "idx": 1,
        "name": "1",
        "path": "1_Normalize",
        "type": "sentence_transformers.models.Normalize",
    },
]
# Without a max_length of None, Model2Vec would read only the first 512 pieces of a text.
_CONFIG = {"model_type": "model2vec", "normalize": True, "max_length": None}
_OF_A_SCORE = ["task", "split", "metric", "value"]


def write(static: Any, folder: PathLike, scores: pd.DataFrame | None) -> None:
    check_folder(target := Path(folder).expanduser(), "export")
    files = {
        "README.md": _card(static, scores),
        "tokenizer.json": static.tokenizer.to_str(),
        "config.json": json.dumps(_CONFIG | {"hidden_dim": static.rows.shape[1]}, indent=2),
        "modules.json": json.dumps(_MODULES, indent=2),
    }
    with staging_in(target if target.is_dir() else target.parent) as staged:
        (staged / "model.safetensors").write_bytes(save({"embeddings": static.rows}))
        for name, text in files.items():
            write_text(staged / name, text)
        publish(staged, target, "export", last="modules.json")


def _scored(scores: pd.DataFrame | None) -> str:
    if scores is None:
        return "No scores were given with it."
    if not (isinstance(scores, pd.DataFrame) and set(_OF_A_SCORE) <= set(scores)):
        raise InputError("scores must be a results table, as from ppce.evaluate_sts(static).")
    rows = scores[_OF_A_SCORE].itertuples(index=False)
    lines = [f"{task}, {split}: {metric} {value:.3f}" for task, split, metric, value in rows]
    return f"Its scores:\n\n{as_block(lines)}"


def _card(static: Any, scores: pd.DataFrame | None) -> str:
    return f"""---
library_name: model2vec
pipeline_tag: sentence-similarity
tags: [static-embeddings, sentence-transformers]
---

# A static embedding of {static.rows.shape[1]} dimensions

A text's vector is the mean of its pieces' rows, scaled to length 1. ppce {__version__} made each
row from a pretrained model's mean state for that piece in a corpus, and refitted the rows by least
squares to that model's sentence vectors. That model's licence applies to it.

{as_block(public_facts(static.source))}

{_scored(scores)}

It needs either of these libraries, and not ppce:

```python
from model2vec import StaticModel

vectors = StaticModel.from_pretrained("path/to/this/folder").encode(["A fine film."])
```

```python
from sentence_transformers import SentenceTransformer

vectors = SentenceTransformer("path/to/this/folder").encode(["A fine film."])
```
{how_to_round(static.rounding)}"""
