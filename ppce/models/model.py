"""The one handle on a model. It knows the model's shape and identity, and loads it when needed."""

import gc
import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ppce.cache import fingerprint, planning, store
from ppce.data.model_names import canonical_model
from ppce.models.batching import WORD_POOLINGS
from ppce.models.files import commit_of, content_id
from ppce.models.identity import glance_at, identity_of, meddling_in
from ppce.support.errors import InputError, unknown
from ppce.support.files import PathLike
from ppce.support.layers import choose_layers, parse_layers

if TYPE_CHECKING:
    import torch

    from ppce.models.network import Network
    from ppce.models.pieces import PieceTokenizer

OPTIONS = ("tokenizer", "revision", "device", "dtype", "bos", "untrained", "trust_remote_code")
# The others say only where the model's content is found, and where it runs.
_DECIDING = ("dtype", "bos", "untrained", "trust_remote_code")
_SHAPE = ("depth", "site_dims", "causal", "takes_bos", "longest")
_SITES = ("residual", "attention_out", "mlp", "mlp_out")


def _shape(name: str, doc: str) -> Any:
    """A property that is read off the loaded model, or else from the cache."""
    return property(
        lambda self: getattr(self.network, name) if self._is_at_hand else self._remembered[name],
        doc=doc,
    )


class Model:
    """What `ppce.Encoder`, `LazyEncoder` and `LazyModel` have in common. Making one reads nothing.

    `network`, `model`, `tokenizer`, `pieces` and `device` load the weights, which then stay. The
    shape, the `source` and the cache key need one loading for each set of files, and from then on
    come from the cache. While the weights are in memory, these follow any edit to them.
    """

    has_head = False
    site = "residual"
    _contents_seen: list[object] | None = None
    depth = _shape("depth", "The number of the last layer.")
    site_dims = _shape("site_dims", "The neurons in a layer, at each site that the model has.")
    causal = _shape("causal", "Whether a piece's state depends only on the text up to it.")
    takes_bos = _shape("takes_bos", "Whether there is a BOS token that is not put before a text.")
    longest = _shape("longest", "The most pieces that it has positions for, special ones included.")

    def __init__(
        self,
        model: Any,
        *,
        pooling: str = "mean",
        layers: Any = None,
        tokenizer: Any = None,
        revision: str | None = None,
        device: Any = None,
        dtype: Any = "float32",
        bos: bool = False,
        untrained: bool = False,
        trust_remote_code: bool | None = None,
    ) -> None:
        if pooling not in WORD_POOLINGS:
            raise unknown("pooling for words", pooling, WORD_POOLINGS)
        self.in_memory: Any = None if _is_name(model) else model
        if _is_name(model):
            self.name, self._location = canonical_model(model), _location_of(model)
        else:
            self.name, self._location = _name_in_memory(model, tokenizer), ""
        if not _is_name(model) and (untrained or revision):
            raise InputError("untrained and revision are for a model's folder or hub id.")
        if _is_name(model) and tokenizer and not _is_name(tokenizer):
            raise InputError("With a model's folder or hub id, tokenizer must be such a name too.")
        self.pooling, self.layers_asked = pooling, parse_layers(layers)
        self.options: dict[str, Any] = {
            "tokenizer": _location_of(tokenizer)
            if tokenizer and _is_name(tokenizer)
            else tokenizer,
            "revision": revision,
            "device": device,
            "dtype": str(dtype or "float32").removeprefix("torch."),
            "bos": bos,
            "untrained": untrained,
            "trust_remote_code": trust_remote_code,
        }

    def with_options(self, **options: Any) -> Self:
        """The same model with some options changed, as in `with_options(untrained=True)`.

        With only other `layers` or another `pooling`, the two share what is loaded already. What
        the copy loads later goes with it, so many models never fill the memory.
        """
        self.refresh()
        own = {"layers": vars(self).get("layers", self.layers_asked), "pooling": self.pooling}
        other = object.__new__(type(self))
        if options.keys() <= own.keys():
            vars(other).update({name: v for name, v in vars(self).items() if name != "layers"})
        Model.__init__(other, self._location or self.in_memory, **self.options | own | options)
        other.name = self.name
        return other

    def at_site(self, site: str) -> Self:
        """A copy that reads or edits that site. Only the residual stream has a layer 0."""
        if site not in _SITES:
            raise unknown("site", site, _SITES)
        if site == self.site:
            return self
        if site not in self.site_dims:
            raise InputError(
                f"{self.name} has no site {site}: its blocks are not all one attention and one MLP "
                'that add to the residual stream, as in BERT or GPT-2. Use site="residual".'
            )
        if self.layers == [0]:
            raise InputError(f"The embeddings have no {site}. Choose a layer from 1 on.")
        other = self.with_options(layers=[layer for layer in self.layers if layer])
        other.site = site
        return other

    @property
    def dim(self) -> int:
        """The neurons in a layer."""
        return int(self.site_dims[self.site])

    def refresh(self) -> None:
        """Follow a model in memory that has changed since it was read, as by a training step."""
        if self.in_memory is not None and self.is_loaded and self._glance != self._glance_now():
            self.unload()

    def _glance_now(self) -> list[object]:
        return [glance_at(self.in_memory, self.options["tokenizer"]), meddling_in(self.in_memory)]

    def unload(self) -> None:
        """Free the memory. The next use loads the model from its files again."""
        vars(self).pop("network", None)

    @property
    def is_loaded(self) -> bool:
        return "network" in vars(self)

    @property
    def _is_at_hand(self) -> bool:
        """Else the cache answers for the model's files."""
        return self.is_loaded or self.in_memory is not None

    @cached_property
    def network(self) -> "Network":
        if self.in_memory is None:
            return self._read_from_files()
        from ppce.models.checkpoints import borrow

        network = borrow(self.name, self.in_memory, with_head=self.has_head, **self.options)
        self._glance = self._glance_now()
        return network

    @property
    def model(self) -> Any:
        """The object of transformers."""
        return self.network.whole

    @property
    def pieces(self) -> "PieceTokenizer":
        return self.network.pieces

    @property
    def tokenizer(self) -> Any:
        return self.pieces.tokenizer

    @property
    def device(self) -> "torch.device":
        """Where the inputs go."""
        return self.network.model.device

    @cached_property
    def layers(self) -> list[int]:
        return choose_layers(self.layers_asked, range(self.depth + 1))

    @property
    def source(self) -> dict[str, Any]:
        """What is recorded with results. `identity_of` explains the two checksums."""
        identity, tokenizer = self._identity, self.options["tokenizer"]
        if_any = {
            "tokenizer": _is_name(tokenizer) and tokenizer,
            "untrained": self.options["untrained"],
            "site": self.site != "residual" and self.site,
            "folder": not self.commit and self._location,
            "in_memory": self.in_memory is not None,
            "chat_date": identity["chat_date"],
        }
        return {
            "model": self.name,
            "revision": self.commit,
            "pooling": self.pooling,
            "bos": self.options["bos"],
            "prefix": identity["prefix"],
            "dtype": self.options["dtype"],
            "depth": self.depth,
            "weights": identity["weights"][self.pooling],
            "parameters": identity["parameters"],
            **{name: value for name, value in if_any.items() if value},
        }

    def _fingerprint(self) -> object:
        """For the cache: all that decides the states. The name, device and layers do not."""
        identity, meddling = self._identity, meddling_in(self.model) if self.is_loaded else []
        weights = identity["weights"][self.pooling], identity["unrounded"]
        return [*weights, identity["chat_template"], meddling, self.site]

    @cached_property
    def commit(self) -> str | None:
        """Asked of the hub once, so that all files come from one commit. None if not on the hub."""
        planning.end()
        return commit_of(self._location, self.options["revision"]) if self._location else None

    def _contents(self) -> list[object]:
        """`content_id` of the model, and of a tokenizer that is named apart from it."""
        apart = self.options["tokenizer"]
        return [content_id(self._location, self.commit), apart and content_id(apart)]

    def _read_from_files(self) -> "Network":
        options: dict[str, Any] = self.options | {"revision": self.commit}
        from ppce.models.checkpoints import load

        gc.collect()  # A model refers to itself, so the last one may still be there.
        network = load(self._location, with_head=self.has_head, **options)
        if self._contents_seen and self._contents_seen != self._contents():
            raise InputError(f"{self.name} changed during this run. Start the run again.")
        return network

    @property
    def _identity(self) -> dict[str, Any]:
        self.refresh()
        return identity_of(self.network) if self._is_at_hand else self._remembered

    @cached_property
    def _remembered(self) -> dict[str, Any]:
        """The shape and the identity of the model as its files have it."""
        self._contents_seen, deciding = self._contents(), [self.options[one] for one in _DECIDING]
        key = fingerprint(self._contents_seen, deciding, self.has_head, Model)

        def measure() -> dict[str, Any]:
            network = self._read_from_files()
            shape = {name: getattr(network, name) for name in _SHAPE}
            return shape | identity_of(network)

        return dict(store.remembered("encoders", key, measure))

    def __getstate__(self) -> dict[str, Any]:
        """A pickle or a copy leaves out weights that are those of the files, or are borrowed."""
        is_spare = self.in_memory is not None or (
            self.is_loaded
            and not meddling_in(self.model)
            and self._identity["weights"] == self._remembered["weights"]
        )
        return {name: v for name, v in vars(self).items() if name != "network" or not is_spare}

    def __repr__(self) -> str:
        state = f"layers {self.layers} on {self.device}" if self.is_loaded else "not loaded"
        return f"<{type(self).__name__}: {self.name}, {state}>"


def _is_name(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _name_in_memory(model: Any, tokenizer: Any) -> str:
    """It may have been trained since its loading, so it must not pass for its namesake."""
    if not (hasattr(model, "base_model") and hasattr(model, "config")):
        raise InputError(
            "model must be a Hugging Face id, a folder, or a model of transformers or peft, not a "
            f"{type(model).__name__}."
        )
    if not (_is_name(tokenizer) or hasattr(tokenizer, "convert_ids_to_tokens")):
        raise InputError("A model in memory needs its tokenizer. Add tokenizer=your_tokenizer.")
    return f"{Path(model.name_or_path).name or model.config.model_type} (in memory)"


def _location_of(model: PathLike) -> str:
    """A folder's absolute path, which can't be taken for a hub id later on; or the hub id."""
    name = canonical_model(model)
    return str(Path(name).absolute()) if Path(name).is_dir() else name
