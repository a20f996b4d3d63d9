"""A notebook's side of a run: its settings, what it shows, and what it leaves on disk."""

import atexit
import html
import os
import platform
import resource
import shutil
import sys
import textwrap
import time
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import matplotlib.pyplot as plt
import pandas as pd
import psutil
from IPython.display import Image, display
from matplotlib.figure import Figure

from ppce._compat.cache import code_checksum
from ppce.data.treebanks import Treebank
from ppce.evaluation.results import results_table, write_results
from ppce.notebook import folders, plots
from ppce.notebook.settings import resolve
from ppce.progress import progress

_PACKAGES = ("ppce", "torch", "transformers", "tokenizers", "numpy", "scikit-learn", "sacremoses")
_WORDS_LISTED = 200

T = TypeVar("T")


class Run:
    """Made from the parameters cell's values, and ended with `finish`.

    Under `ppce run` it writes where the command says; otherwise to outputs/interactive/.
    """

    def __init__(self, notebook: str, /, **parameters: Any) -> None:
        self.notebook = notebook
        self.settings = resolve(notebook, parameters)
        self._started = time.monotonic()
        self._facts: dict[str, Any] = {}
        self._partial: list[str] = []
        plots.use_theme()
        _show_each_warning_once()

    @cached_property
    def folder(self) -> Path:
        """Where to write further files of this run."""
        if given := os.environ.get(folders.STAGING_VARIABLE):
            return Path(given)
        until_exit = ExitStack()
        atexit.register(until_exit.close)
        return until_exit.enter_context(folders.staging_in(_interactive_folder()))

    def locate(self, path: str) -> Path:
        """A relative path starts where `ppce run` did or, in JupyterLab, above notebooks/."""
        given = Path(path).expanduser()
        return given if os.environ.get(folders.STAGING_VARIABLE) else _project_root() / given

    def record(self, **facts: Any) -> None:
        """Add to run.json."""
        self._facts |= facts

    def record_source(self, source: dict[str, Any]) -> None:
        """Record the model and corpus behind some embeddings or sentences."""
        self.record(source=source)
        if source.get("partial"):
            small = f"{source['corpus']} here is a small part of Wikipedia"
            self.mark_partial(source.get("partial_reason", small))

    def record_treebank(self, bank: Treebank) -> None:
        self.record(treebank=bank.checksums)
        if bank.partial:
            self.mark_partial(f"{len(bank.splits['train']):,} training sentences of {bank.name}")

    def mark_partial(self, reason: str) -> None:
        """From here on, every figure and table says so."""
        if reason not in self._partial:
            self._partial.append(reason)

    def _partial_note(self, further: Iterable[str]) -> str:
        reasons = [*self._partial, *further]
        return f"Partial data: {'; '.join(reasons)}." if reasons else ""

    def progress(self, items: Collection[T], label: str, *, unit: str) -> Iterator[T]:
        """Loop over `items`, with a bar in JupyterLab and a line now and then in the terminal."""
        with progress(label, unit=unit, total=len(items)) as advance:
            for item in items:
                yield item
                advance(1)

    def say(self, *sentences: str) -> None:
        """Show a paragraph computed from this run's numbers. It is text, never markup."""
        text = " ".join(filter(None, sentences))
        _show(text, f'<p class="reading">{html.escape(text)}</p>')

    def table(
        self,
        table: pd.DataFrame,
        caption: str,
        *,
        digits: int = 3,
        fold: bool = False,
        partial: Iterable[str] = (),
    ) -> None:
        """Show a whole table. With `fold`, only its caption shows until it is clicked.

        `partial` has reasons, as for `mark_partial`, that hold for this table alone.
        """
        caption = f"{caption} {self._partial_note(partial)}".strip()
        with pd.option_context("display.max_colwidth", None):
            body = table.to_html(float_format=f"{{:z.{digits}f}}".format, na_rep="", border=0)
        summary = f"<summary>{html.escape(caption)}</summary>"
        _show(f"{caption}\n{table}", f"<details{'' if fold else ' open'}>{summary}{body}</details>")

    def dropped_words(self, reasons: Mapping[str, str]) -> None:
        """List the words that got no vector, each with its reason."""
        table = pd.DataFrame(reasons.items(), columns=["word", "reason"])
        write_results(table, self.folder / "dropped_words.csv")
        if reasons:
            some = f"The first {_WORDS_LISTED} of " * (len(table) > _WORDS_LISTED)
            caption = f"{some}{len(table):,} words with no vector. dropped_words.csv has them all."
            self.table(table.set_index("word").head(_WORDS_LISTED), caption, fold=len(table) > 12)

    def coloured_text(
        self,
        passages: Iterable[tuple[Iterable[str], Iterable[float]]],
        caption: str,
        *,
        limit: float,
    ) -> None:
        """Show words on red for positive values and blue for negative, fullest at `limit`."""

        def span(word: str, value: float) -> str:
            colour = "213, 94, 0" if value > 0 else "0, 114, 178"
            style = f"background: rgba({colour}, {0.8 * min(1, abs(value) / limit):.2f})"
            return f'<span title="{value:.2f}" style="{style}">{html.escape(word)}</span>'

        lines = (f"<p>{' '.join(map(span, words, values))}</p>" for words, values in passages)
        _show(caption, "".join(lines))
        _show_caption(caption)

    def figure(
        self, figure: Figure, name: str, caption: str, *, partial: Iterable[str] = ()
    ) -> None:
        """Show a figure, and save it as PNG and PDF."""
        if note := plots.literal(textwrap.fill(self._partial_note(partial), 130)):
            figure.supxlabel(note, x=0.995, ha="right", fontsize=7.5, color="#666666")
        png = plots.as_png(figure)
        (self.folder / f"{name}.png").write_bytes(png)
        figure.savefig(self.folder / f"{name}.pdf")
        plt.close(figure)
        display(Image(png, width=round(100 * figure.get_figwidth()), alt=caption))
        _show_caption(caption)

    def finish(self, results: pd.DataFrame | None = None) -> None:
        """Write results.csv and, last, run.json. A summary of other runs has neither."""
        parameters = self.settings.as_json()
        if results is not None:
            write_results(results_table(results), self.folder / folders.RESULTS)
            folders.write_record(self.folder, self._record(parameters))
        if not os.environ.get(folders.STAGING_VARIABLE):
            # A copy, so that cells can be run again after this one.
            name, source = folders.run_name(self.notebook, parameters), self.folder
            with folders.staging_in(_interactive_folder()) as copy:
                shutil.copytree(source, copy, dirs_exist_ok=True)
                folders.publish(copy, _interactive_folder() / name)
            self.say(f"Saved in outputs/interactive/{name}.")

    def _record(self, parameters: dict[str, Any]) -> dict[str, Any]:
        return {
            "notebook": self.notebook,
            "chapter": self.notebook,
            "parameters": parameters,
            **self._facts,
            "own_code": self.settings.own_code,
            "partial": self._partial,
            "results_sha256": folders.results_sha256(self.folder),
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
            "versions": {"python": platform.python_version(), **{p: version(p) for p in _PACKAGES}},
            "package_sha256": code_checksum(),
            "hardware": _hardware(),
            "peak_memory_mb": round(peak_memory_mb()),
            "seconds": round(time.monotonic() - self._started, 1),
        }


def _show_each_warning_once() -> None:
    """Not once a layer, and without the file's path, which a report's reader has no use for."""
    seen: set[str] = set()

    def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if (text := f"{category.__name__}: {message}") not in seen:
            seen.add(text)
            print(text, file=sys.stderr)

    warnings.showwarning = show


def _interactive_folder() -> Path:
    return _project_root() / "outputs" / "interactive"


def _project_root() -> Path:
    """JupyterLab starts a kernel in its notebook's folder."""
    here = Path.cwd()
    return here.parent if here.name == "notebooks" else here


def _show(text: str, markup: str) -> None:
    # These classes keep Jupyter from reading a pair of dollar signs as mathematics.
    markup = f'<div class="tex2jax_ignore mathjax_ignore">{markup}</div>'
    display({"text/plain": text, "text/html": markup}, raw=True)


def _show_caption(caption: str) -> None:
    _show(caption, f'<p class="caption"><i>{html.escape(caption)}</i></p>')


def peak_memory_mb() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6


def _hardware() -> dict[str, Any]:
    torch = sys.modules.get("torch")
    return {
        "platform": f"{platform.system()} {platform.machine()}",
        "cores": os.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9),
        "gpu": torch.cuda.get_device_name() if torch and torch.cuda.is_initialized() else None,
    }
