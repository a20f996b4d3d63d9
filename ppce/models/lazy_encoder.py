"""An encoder that loads torch and its weights only if the cache can't answer."""

import gc
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ppce.cache.store import cached_json, content_sha256
from ppce.data.model_names import canonical_model
from ppce.errors import InputError
from ppce.files import PathLike
from ppce.layers import choose_layers

if TYPE_CHECKING:
    from ppce.models.encoder import Encoder

# Raise it when a change to the code changes the facts that are kept about a model.
_FACTS_RECIPE = 2
_DECIDING_PACKAGES = ("ppce", "transformers", "tokenizers")
_NOT_THE_MODEL = ("optimizer", "scheduler", "rng_state", "events.out")
_SIGNS = 256


class LazyEncoder:
    """Takes `Encoder`'s arguments, and remembers what that encoder was like."""

    def __init__(self, model: PathLike, *, layers: Any = None, **options: Any) -> None:
        self.name = canonical_model(model)
        self._options = options
        contents = model_contents(self.name, options)
        if None in contents:
            facts = self._facts()
        else:
            settings = {name: str(value) for name, value in options.items()}
            key = [
                _FACTS_RECIPE,
                contents,
                settings,
                [version(name) for name in _DECIDING_PACKAGES],
            ]
            facts = cached_json("encoders", key, self._facts)
        self._remembered_fingerprint: str = facts["fingerprint"]
        self.source: dict[str, Any] = {
            **facts["description"],
            "model": self.name,
            "weights": facts["fingerprint"][:16],
            "depth": facts["depth"],
            "lineage": facts["lineage"],
        }
        self.dim: int = facts["dim"]
        self.depth: int = facts["depth"]
        self.causal: bool = facts["causal"]
        self.takes_bos: bool = facts["takes_bos"]
        self.layers = choose_layers(layers, range(self.depth + 1))

    def load(self) -> "Encoder":
        """The encoder itself. It is not kept, so that several models never fill the memory."""
        encoder = self._build(self.layers)
        if encoder._fingerprint() != self._remembered_fingerprint:
            raise InputError(f"{self.name} changed during this run. Start the run again.")
        return encoder

    def _build(self, layers: list[int] | None) -> "Encoder":
        from ppce.models.encoder import Encoder

        gc.collect()  # A model refers to itself, so the last one may still be there.
        return Encoder(self.name, layers=layers, **self._options)

    def _facts(self) -> dict[str, Any]:
        encoder = self._build(None)
        return {
            "dim": encoder.dim,
            "depth": encoder.depth,
            "causal": encoder.causal,
            "takes_bos": encoder._pieces.takes_bos,
            "fingerprint": encoder._fingerprint(),
            "description": encoder.source,
            "lineage": _lineage(encoder.model),
        }

    def _fingerprint(self) -> str:
        return self._remembered_fingerprint

    def with_options(self, **options: Any) -> "LazyEncoder":
        return LazyEncoder(self.name, layers=self.layers, **self._options | options)

    def __repr__(self) -> str:
        return f"<Encoder: {self.name}, {len(self.layers)} layers of {self.dim}>"


def _lineage(model: Any) -> dict[str, Any]:
    """What tells a fine-tuned copy from a stranger: fine-tuning flips few weights' signs."""
    table = model.get_input_embeddings().weight.detach()
    rows = np.linspace(0, len(table) - 1, _SIGNS, dtype=int)
    columns = np.arange(_SIGNS) % table.shape[1]
    # Less the column's mean, which even unrelated models may share.
    above = table[rows, columns] > table[rows].mean(dim=0)[columns]
    return {
        "family": model.config.model_type,
        "head": (model.config.architectures or [""])[0],
        "signs": np.packbits(above.cpu().numpy()).tobytes().hex(),
    }


def model_contents(model: str, options: dict[str, Any]) -> list[object]:
    """`content_id` of the model, and of a tokenizer that is named apart from it."""
    contents = [content_id(model, options.get("revision"))]
    if options.get("tokenizer") is not None:
        contents.append(content_id(canonical_model(options["tokenizer"]), None))
    return contents


def content_id(name: str, revision: str | None) -> object:
    """A folder's checksums or the hub's commit; None if loading has an error to explain."""
    if Path(name).is_dir():
        files = (file for file in sorted(Path(name).iterdir()) if file.is_file())
        return {f.name: content_sha256(f) for f in files if not f.name.startswith(_NOT_THE_MODEL)}

    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
    except Exception:  # Encoder meets the same failure, and words it.
        return None
