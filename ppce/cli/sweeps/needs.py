"""The passes of a model that a grid's runs will ask for, so that each is done once, beforehand."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from ppce.cache import code_checksum, fingerprint, store
from ppce.cache.planning import Pending
from ppce.cli.opening import Outcome, opening_of
from ppce.cli.sweeps.grid import PlannedRun
from ppce.data.corpora import find_corpus
from ppce.embeddings import cached_passes
from ppce.models.lazy_encoder import LazyEncoder, model_contents
from ppce.notebook import folders
from ppce.support.errors import InputError
from ppce.support.files import json_sha256, write_text
from ppce.support.layers import choose_layers


@dataclass(eq=False)
class Need:
    """A call of `ppce.states` or `extract`, as the first of the runs that share it makes it.

    `text` is what the model reads: data, or a pending sample of a corpus. `layers` has what each
    of those runs asks for.
    """

    run: PlannedRun
    call: Pending
    encoder: LazyEncoder
    text: Any
    layers: list[Any] = field(default_factory=list)

    @property
    def gives_word_vectors(self) -> bool:
        return self.call.function.__name__ == "extract"

    @property
    def sampling(self) -> dict[str, Any]:
        """The arguments that draw the text from a corpus, if that is where it comes from."""
        return self.text.arguments if isinstance(self.text, Pending) else {}

    @cached_property
    def text_name(self) -> str:
        content = self.sampling or getattr(self.text, "sentences", self.text)
        return f"{'words' if self.gives_word_vectors else 'states'}-{fingerprint(content)[:10]}"

    @cached_property
    def name(self) -> str:
        apart = ("model", "encoder", "texts", "contexts", "layers")
        options = {name: v for name, v in self.call.arguments.items() if name not in apart}
        content = {"model": self.encoder.name, "how": fingerprint(options | self.encoder.options)}
        return folders.run_name(self.text_name, content)

    def checksums(self) -> list[Any]:
        """Of the model and the corpus, which is downloaded if need be."""
        files = find_corpus(self.sampling["corpus"]).files if self.sampling else ()
        sources = (self.encoder.options.get(name) for name in ("revision", "tokenizer"))
        return [_contents(self.encoder.name, *sources), list(map(_sha256, files))]

    def layers_of(self, depth: int) -> list[int]:
        layers: set[int] = set()
        for asked in self.layers:
            with suppress(InputError):  # That run fails by itself, and must not fail the others.
                layers.update(choose_layers(asked, range(depth + 1)))
        return sorted(layers)

    def sample(self) -> Any:
        return self.text.result() if self.sampling else self.text

    def extract(self, parts: Iterable[int], *, of: int) -> None:
        if not (layers := self.layers_of(self.encoder.depth)):
            return
        text, encoder = self.sample(), self.encoder.with_options(layers=layers)
        if not self.gives_word_vectors:
            self.call.result(texts=text, layers=layers)
        elif of == 1:
            cached_passes.extract(encoder, text)
        else:
            for part in parts:
                cached_passes.extract_shard(encoder, text, shard=part, shards=of)
            if not cached_passes.embeddings_entry(encoder, text).exists():
                return
        write_text(self._receipt, json_sha256(self.checksums()))

    @property
    def _receipt(self) -> Path:
        """Says that it is done. Its own entry can't be found without sampling the corpus."""
        return store.entry_path("receipts", [code_checksum(), self.name, self.layers])

    def is_met(self) -> bool:
        try:
            return self._receipt.read_text() == json_sha256(self.checksums())
        except (InputError, OSError):
            return False


# A launcher asks these of every run. It is short-lived, and each step asks afresh.
_sha256 = cache(store.content_sha256)


@cache
def _contents(model: str, revision: str | None, tokenizer: str | None) -> object:
    return model_contents(model, {"revision": revision, "tokenizer": tokenizer})


def inputs_of(run: PlannedRun) -> list[Outcome]:
    """What the run's inputs cells gave in planning mode."""
    return opening_of(run.notebook).outcomes(run.parameters) if run.notebook.inputs else []


def needs_of(run: PlannedRun) -> list[Need]:
    """None without inputs cells: such runs share extractions by waiting for one another."""
    calls = (call for outcome in inputs_of(run) for call in outcome.calls)
    return [need for call in calls if (need := _need(run, call))]


def _need(run: PlannedRun, call: Pending) -> Need | None:
    given = call.arguments
    encoder = given.get("encoder", given.get("model"))
    if isinstance(encoder, str | os.PathLike):
        encoder = LazyEncoder(encoder, **given["encoder_options"])
    if not isinstance(encoder, LazyEncoder):  # It only samples, or its model is loaded already.
        return None
    layers = encoder.layers_asked if given.get("layers") is None else given["layers"]
    return Need(run, call, encoder, given.get("contexts", given.get("texts")), [layers])


def shared_needs(runs: Iterable[PlannedRun]) -> dict[str, list[Need]]:
    """By run name. Runs that differ only in their layers get the same object."""
    distinct: dict[str, Need] = {}
    names: dict[Pending, str] = {}  # Many runs have the same call, and a name takes time.
    by_run: dict[str, list[Need]] = {}
    for run in runs:
        by_run[run.name] = []
        for need in needs_of(run):
            names[need.call] = names.get(need.call) or need.name
            shared = distinct.setdefault(names[need.call], need)
            shared.layers += [layers for layers in need.layers if layers not in shared.layers]
            by_run[run.name].append(shared)
    return by_run
