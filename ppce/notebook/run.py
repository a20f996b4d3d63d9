"""A notebook's side of a run: its settings, what it shows, and what it leaves on disk."""

import atexit
import base64
import html
import os
import platform
import re
import resource
import shutil
import sys
import textwrap
import time
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import matplotlib.pyplot as plt
import nbformat
import pandas as pd
import psutil
from IPython.display import display
from matplotlib.figure import Figure

from ppce.cache import code_checksum, planning
from ppce.data.corpora import why_partial
from ppce.data.treebanks import Treebank
from ppce.evaluation.results import results_table, write_results
from ppce.notebook import figure_numbers, folders, plots
from ppce.notebook.kernel import Cell, shorten_interrupts
from ppce.notebook.settings import Settings
from ppce.support.cards import card
from ppce.support.errors import InputError
from ppce.support.files import json_sha256, write_text
from ppce.support.progress import progress

_PACKAGES = ("ppce", "torch", "transformers", "tokenizers", "numpy", "scikit-learn", "sacremoses")
_WORDS_LISTED = 200
# These say which rows a run has, or how its model is loaded. They leave each row's value alone.
_USUAL_AXES = {
    *("model", "compare_with", "tokenizer", "revision", "trust_remote_code", "device"),
    *("tasks", "benchmarks", "layers", "methods", "seed", "train_seed", "resamples"),
}

T = TypeVar("T")


class Run:
    """Shows a notebook's figures, tables and findings, and saves them with `finish`.

    Under `ppce run` it writes where the command says, and otherwise to outputs/interactive/.
    The report merges runs that differ only in their model, tasks, layers, methods or seeds.
    `cosmetic` names further parameters that change no score, such as the word that a figure
    shows. `decisive` names any of the usual ones that do change this notebook's scores.

    >>> run = Run("my_question", settings)
    >>> run.figure(ppce.plot(results), "scores", "Accuracy by layer.")
    >>> run.finish(results)
    """

    def __init__(
        self,
        notebook: str,
        settings: Settings,
        /,
        *,
        cosmetic: Iterable[str] = (),
        decisive: Iterable[str] = (),
    ) -> None:
        self.notebook, self.settings = notebook, settings
        self._axes = _USUAL_AXES.union(cosmetic).difference(decisive)
        self._started = time.monotonic()
        self._cells = settings._cells
        settings.as_json()  # A bad parameter is refused before any work.
        for cell in self._cells:
            if not cell.adds_to_run:  # It may be a note below the end, which Run All comes to last.
                cell.parameters.clear()
        # A loop in one cell may make a run for each of several models.
        vars(self._cell).update(vars(Cell(self._cell.source, self._cell.read, adds_to_run=True)))
        if not planning.is_on():
            plots.use_theme()
            _show_each_warning_once()
            shorten_interrupts()

    @property
    def _cell(self) -> Cell:
        self._cells.current.adds_to_run = True
        return self._cells.current

    @property
    def _name(self) -> str:
        return folders.run_name(self.notebook, self.settings.as_json())

    @property
    def folder(self) -> Path:
        """Where to write further files of this run."""
        planning.end()
        self._cells.current.adds_to_run = True
        given = os.environ.get(folders.STAGING_VARIABLE)
        return Path(given) if given else _staging(_interactive_folder(), self._name)

    def expect(self, *, operations: Any = 0, memory: Any = 0, advice: str = "") -> None:
        """Tell a sweep's dry run what this notebook's own work costs, its extractions aside.

        `operations` and `memory`, in bytes, are numbers, or functions of the model's width and the
        number of layers asked for. `advice` names the parameters to lower if it does not fit.
        """
        self._cell.cost = {"flops": operations, "memory": memory, "advice": advice}

    def locate(self, path: str) -> Path:
        """A relative path starts where `ppce run` did or, in JupyterLab, above notebooks/."""
        given = Path(path).expanduser()
        return given if os.environ.get(folders.STAGING_VARIABLE) else _project_root() / given

    def record(self, **facts: Any) -> None:
        """Add to run.json. The report keeps apart runs whose `conditions`, a dict, differ."""
        self._cell.facts |= facts

    def record_source(self, source: dict[str, Any]) -> None:
        """Record the model and corpus behind some embeddings or sentences."""
        self.record(source=source)
        if source.get("partial"):
            self.mark_partial(source.get("partial_reason", why_partial(source)))

    def record_treebank(self, bank: Treebank) -> None:
        """Record a treebank's checksums, and whether it is only a sample."""
        self.record(treebank=bank.checksums)
        if bank.partial:
            self.mark_partial(f"{len(bank.splits['train']):,} training sentences of {bank.name}")

    def mark_partial(self, reason: str) -> None:
        """From here on, every figure and table says so."""
        self._cell.partial.append(reason)

    @property
    def _partial(self) -> list[str]:
        return list(dict.fromkeys(reason for cell in self._cells for reason in cell.partial))

    def _partial_note(self, further: Iterable[str]) -> str:
        earlier = (reason for cell in self._cells.so_far() for reason in cell.partial)
        reasons = dict.fromkeys([*earlier, *further])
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
        self._show(text, f'<p class="reading">{html.escape(text)}</p>')

    def finding(self, topic: str, *sentences: str, **facts: Any) -> None:
        """State a main result. The terminal and the top of the report repeat it.

        It should therefore stand alone, and name its model and task. `facts`, such as `layer=8`,
        go into run.json with it.
        """
        text = " ".join(filter(None, sentences))
        self._cell.findings.append({"topic": topic, "text": text, **facts})
        self._show(text, f'<p class="reading"><b>{html.escape(topic)}.</b> {html.escape(text)}</p>')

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
        self._show(
            f"{caption}\n{table}", f"<details{'' if fold else ' open'}>{summary}{body}</details>"
        )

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
        self._show(caption, "".join(lines))
        self._show_caption(caption)

    def figure(
        self,
        figure: Figure,
        name: str,
        caption: str,
        *,
        partial: Iterable[str] = (),
        headline: bool = False,
    ) -> None:
        """Show a figure with its numbers folded below it, and save it as PNG and PDF.

        The run's page opens with the `headline` figure, or else with the first.
        """
        if note := plots.literal(textwrap.fill(self._partial_note(partial), 130)):
            figure.supxlabel(note, x=0.995, ha="right", fontsize=7.5, color="#666666")
        png = plots.as_png(figure)
        (self.folder / f"{name}.png").write_bytes(png)
        figure.savefig(self.folder / f"{name}.pdf")
        plt.close(figure)
        shape = {"width": round(100 * figure.get_figwidth()), "alt": caption}
        shape |= {"headline": True} if headline else {}
        picture = {"image/png": base64.b64encode(png).decode(), "text/plain": caption}
        self._display(picture, {"image/png": shape})
        self._show_caption(caption, _numbers_of(figure))

    def _show(self, text: str, markup: str) -> None:
        # These classes keep Jupyter from reading a pair of dollar signs as mathematics.
        markup = f'<div class="tex2jax_ignore mathjax_ignore">{markup}</div>'
        self._display({"text/plain": text, "text/html": markup}, {})

    def _show_caption(self, caption: str, below: str = "") -> None:
        self._show(caption, f'<p class="caption"><i>{html.escape(caption)}</i></p>{below}')

    def _display(self, data: dict[str, str], metadata: dict[str, Any]) -> None:
        self._cell.outputs.append(nbformat.v4.new_output("display_data", data, metadata=metadata))
        display(data, metadata=metadata, raw=True)

    def finish(self, results: Any = None, **shared: Any) -> None:
        """Write results.csv and, last, run.json. A summary of other runs has neither.

        `results` is a results table or its rows, and `shared` fills the columns that they lack.
        """
        self._check_one_set_of_parameters()
        if results is not None:
            write_results(results_table(results, **shared), self.folder / folders.RESULTS)
            folders.write_record(self.folder, self._record())
        if not os.environ.get(folders.STAGING_VARIABLE):
            self._publish_a_copy()

    def _check_one_set_of_parameters(self) -> None:
        now = self.settings.as_json()
        for cell in self._cells:
            if changed := [name for name, then in cell.parameters.items() if now.get(name) != then]:
                start = cell.source.strip().partition("\n")[0][:50]
                raise InputError(
                    f"Nothing is saved, because the cell that starts “{start}” ran with another "
                    f"{changed[0]}. Run all cells; whatever is finished comes from the cache. If a "
                    f"loop or a later cell reuses the name {changed[0]}, give it another name."
                )

    def _publish_a_copy(self) -> None:
        """A copy, so that cells can be run again after this. It has the outputs, for the report."""
        shown = [nbformat.v4.new_code_cell(outputs=c.outputs) for c in self._cells if c.outputs]
        with folders.staging_in(_interactive_folder()) as copy:
            shutil.copytree(self.folder, copy, dirs_exist_ok=True)
            write_text(copy / folders.SHOWN, nbformat.writes(nbformat.v4.new_notebook(cells=shown)))
            folders.publish(copy, _interactive_folder() / self._name)
        self.say(f"Saved in outputs/{folders.INTERACTIVE}/{self._name}.")

    def _record(self) -> dict[str, Any]:
        parameters = self.settings.as_json()
        # `ppce run` puts in the file's own checksum.
        code = [cell.source for cell in self._cells if "Settings(" not in cell.source]
        return {
            "notebook": self.notebook,
            "chapter": self.notebook,
            "findings": [finding for cell in self._cells for finding in cell.findings],
            "parameters": parameters,
            "axes": sorted(self._axes.intersection(parameters)),
            **{name: fact for cell in self._cells for name, fact in cell.facts.items()},
            "own_code": self.settings.own_code,
            "partial": self._partial,
            "results_sha256": folders.results_sha256(self.folder),
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
            "versions": {"python": platform.python_version(), **{p: version(p) for p in _PACKAGES}},
            "package_sha256": code_checksum(),
            **({"notebook_sha256": json_sha256(code)} if any(code) else {}),
            "hardware": _hardware(),
            "peak_memory_mb": round(peak_memory_mb()),
            "seconds": round(time.monotonic() - self._started, 1),
        }

    def _fingerprint(self) -> object:
        """For the key of a cached function that uses the run, most often for its progress bar."""
        return self.settings

    def __repr__(self) -> str:
        return f"<Run: {self._name}>"

    def _repr_html_(self) -> str:
        findings: dict[str, str] = {}
        for one in (one for cell in self._cells for one in cell.findings):
            findings[one["topic"]] = f"{findings.get(one['topic'], '')} {one['text']}".strip()
        return card(f"Run {self._name}", {**findings, "Partial data": "; ".join(self._partial)})


def _numbers_of(figure: Figure) -> str:
    tables = "".join(
        f"<p>{html.escape(title)}</p>"
        + re.sub(r">\s+<", "><", table.to_html(float_format="{:z.4g}".format, na_rep="", border=0))
        for title, table in figure_numbers.tables_of(figure)
    )
    return tables and f"<details><summary>The figure's numbers</summary>{tables}</details>"


@cache
def _staging(out: Path, name: str) -> Path:
    """One folder for each run's name while the kernel lives, however often its Run is made."""
    until_exit = ExitStack()
    atexit.register(until_exit.close)
    return until_exit.enter_context(folders.staging_in(out))


def _show_each_warning_once() -> None:
    """Not once a layer, and without the file's path, which a report's reader has no use for."""
    seen: set[str] = set()

    def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if (text := f"{category.__name__}: {message}") not in seen:
            seen.add(text)
            print(text, file=sys.stderr)

    warnings.showwarning = show


def _interactive_folder() -> Path:
    return _project_root() / "outputs" / folders.INTERACTIVE


def _project_root() -> Path:
    """JupyterLab starts a kernel in its notebook's folder."""
    here = Path.cwd()
    return here.parent if here.name == "notebooks" else here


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
