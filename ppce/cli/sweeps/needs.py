"""The extractions that a grid's runs will ask for, so that each is done once and beforehand."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from ppce._compat.presets import PRESETS
from ppce.cache import store
from ppce.cli.sweeps.grid import PlannedRun
from ppce.cli.sweeps.texts import KINDS, LabelledTexts, Size, Text, TreebankSentences
from ppce.data import lama
from ppce.data.numbers import local_glove
from ppce.embeddings import stored as extractions
from ppce.embeddings.contexts import Contexts
from ppce.errors import InputError
from ppce.files import cache_root, json_sha256
from ppce.layers import choose_layers
from ppce.models.lazy_encoder import LazyEncoder, model_contents
from ppce.notebook import folders
from ppce.notebook.settings import Settings
from ppce.probes.tasks import files_among, need_a_treebank


@dataclass
class Need:
    """A model's pass over a text. `layers` has what each run that shares it asks for."""

    kind: str
    options: dict[str, Any]
    model: str
    encoding: dict[str, Any]
    layers: list[Any] = field(default_factory=list)

    @property
    def text(self) -> Text:
        return KINDS[self.kind](self.options)

    @property
    def text_name(self) -> str:
        return f"{self.kind}-{json_sha256(self.options)[:10]}"

    @property
    def name(self) -> str:
        content = {"model": self.model, "text": self.text_name, "encoding": self.encoding}
        return folders.run_name(self.kind, content)

    @property
    def size(self) -> Size:
        return _of_text("size", self.kind, json.dumps(self.options))

    def checksums(self) -> list[Any]:
        """Of the model and the data, which is downloaded if need be."""
        return [
            _of_model(self.model, json.dumps(self.encoding)),
            _of_text("checksums", self.kind, json.dumps(self.options)),
        ]

    def layers_of(self, depth: int) -> list[int]:
        layers: set[int] = set()
        for asked in self.layers:
            with suppress(InputError):  # That run fails by itself, and must not fail the others.
                layers.update(choose_layers(asked, range(depth + 1)))
        return sorted(layers)

    def extract(self, parts: Iterable[int], *, of: int) -> None:
        encoder = LazyEncoder(self.model, **self.encoding)
        encoder.layers = self.layers_of(encoder.depth)
        sample = self.text.sample()
        if sample is None or not encoder.layers:
            return
        if not isinstance(sample, Contexts):
            extractions.token_states(encoder, sample.sentences, spaced=sample.spaced)
            entry = extractions.tokens_entry(encoder, sample.sentences, spaced=sample.spaced)
        else:
            if of == 1:
                extractions.extract(encoder, sample)
            else:
                for part in parts:
                    extractions.extract_shard(encoder, sample, shard=part, shards=of)
            entry = extractions.embeddings_entry(encoder, sample)
        store.write_json(self._receipt, [self.checksums(), str(entry.relative_to(cache_root()))])

    @property
    def _receipt(self) -> Path:
        """Names the cache entry, whose own key can't be known without sampling the corpus."""
        return store.entry_path("receipts", [store.code_checksum(), asdict(self)])

    def is_met(self) -> bool:
        try:
            checksums, entry = store.read_json(self._receipt)
            return (cache_root() / entry).exists() and bool(checksums == self.checksums())
        except (InputError, OSError):
            return False


# A launcher asks these of every run. It is short-lived, and each step asks afresh.
@cache
def _of_text(question: str, kind: str, options: str) -> Any:
    return getattr(KINDS[kind](json.loads(options)), question)()


@cache
def _of_model(model: str, encoding: str) -> object:
    return model_contents(model, json.loads(encoding))


def _texts(chapter: str, settings: Settings) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each kind of text that the notebook reads, with any setting that it puts in."""
    if chapter == "01_variance":
        yield "sentences", {}
    elif chapter in ("02_extraction", "03_normalization", "04_lexical"):
        fixed = PRESETS[settings.preset]["benchmarks"]
        yield "vocabulary", {"benchmarks": fixed} if settings.language == "en" else {}
        if settings.language == "en" and not set(settings.benchmarks) <= set(fixed):
            yield "further-words", {}
    elif chapter == "05_glue":
        yield from (("task-words", {"task": task}) for task in settings.tasks)
    elif chapter == "06_neurons" and not settings.activations:
        yield "treebank", {}
    elif chapter == "07_your_data":
        yield "labelled", {}
    elif chapter == "13_structural_probe" or (
        chapter == "11_probing" and need_a_treebank(settings.tasks)
    ):
        yield "treebank", {}
    elif chapter == "12_edge_probing":
        yield from (("spans", {"task": task}) for task in settings.tasks)


def needs_of(run: PlannedRun) -> list[Need]:
    """None for a user's own notebook: its runs then share extractions through the cache's locks."""
    try:
        settings = run.settings
        texts = list(_texts(run.notebook.chapter, settings))
        if not texts:
            return []
        encoding = settings.encoding
        models = [(settings.model, encoding, encoding.pop("layers", None))]
    except AttributeError:  # A copy from which a parameter has been taken out.
        return []
    plain = settings.encoding_of_others
    others = [name for name in vars(settings).get("compare_with", []) if name != settings.model]
    their_layers = plain.pop("layers", None)
    models += [(name, plain, their_layers) for name in others]
    if vars(settings).get("untrained"):
        models.append((settings.model, encoding | {"untrained": True}, settings.layers))
    always = ["last"] if run.notebook.chapter == "07_your_data" else []
    return [
        Need(kind, KINDS[kind](vars(settings) | own).options, model, options, [layers, *always])
        for kind, own in texts
        for model, options, layers in models
    ]


def further_data(run: PlannedRun) -> list[Any]:
    """Checksums of the data that no shared extraction reads, downloaded if need be."""
    chapter = run.notebook.chapter
    with suppress(AttributeError):
        if chapter == "11_probing":
            return [store.content_sha256(file) for file in files_among(run.settings.tasks)]
        if chapter == "14_numeracy" and run.settings.baselines is None:
            return [store.content_sha256(Path(file)) for file in local_glove()]
        if chapter == "15_factual_knowledge":
            kinds = {False, run.settings.evidence}
            sets = [lama.load_facts(task, evidence=e) for task in run.settings.tasks for e in kinds]
            is_own = all(one.is_own for one in sets)
            return [[one.checksum for one in sets], None if is_own else lama.candidates()]
        if chapter in ("16_attention", "17_saliency"):
            return TreebankSentences(vars(run.settings)).checksums()
        if chapter == "18_probe_objective":
            texts = (
                TreebankSentences(vars(run.settings)),
                LabelledTexts(vars(run.settings)),
            )
            return [text.checksums() for text in texts]
    return []


def shared_needs(runs: Iterable[PlannedRun]) -> dict[str, list[Need]]:
    """By run name. Runs that differ only in their layers get the same object."""
    distinct: dict[str, Need] = {}
    by_run: dict[str, list[Need]] = {}
    for run in runs:
        by_run[run.name] = []
        for need in needs_of(run):
            shared = distinct.setdefault(need.name, need)
            shared.layers += [layers for layers in need.layers if layers not in shared.layers]
            by_run[run.name].append(shared)
    return by_run
