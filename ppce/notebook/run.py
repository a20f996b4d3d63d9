"""A notebook's side of a run: its settings, what it shows, and what it leaves on disk."""

import base64
import html
import os
import platform
import resource
import shutil
import sys
import textwrap
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import matplotlib.pyplot as plt
import nbformat
import pandas as pd
import psutil
from IPython.display import display
from matplotlib.figure import Figure
from matplotlib.text import Text

from ppce.cache import code_checksum, planning
from ppce.data.corpora import why_partial
from ppce.data.treebanks import Treebank
from ppce.evaluation.results import results_table, write_results
from ppce.notebook import folders, kernel, plots, terms
from ppce.notebook.settings import Settings
from ppce.notebook.unsaved_run import draft_for, interactive_folder
from ppce.support.files import write_text
from ppce.support.ownership import staging_in
from ppce.support.private_paths import without_paths
from ppce.support.progress import each

_PACKAGES = ("ppce", "torch", "transformers", "tokenizers", "numpy", "scikit-learn", "sacremoses")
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
        self._draft = draft_for(notebook, settings)
        self._identity = kernel.notebook_identity()
        plots.use_theme()
        kernel.quieten()

    @property
    def folder(self) -> Path:
        """Where to write further files of this run."""
        planning.end()
        return self._draft.folder

    @planning.deferred
    def expect(self, *, operations: Any = 0, memory: Any = 0, advice: str = "") -> None:
        """Tell a sweep's dry run what this notebook's own work costs, its extractions aside.

        `operations` and `memory`, in bytes, are numbers, or functions of the model's width and the
        number of layers asked for. `advice` names the parameters to lower if it does not fit.
        """

    def locate(self, path: str) -> Path:
        """A relative path starts where `ppce run` did or, in JupyterLab, above notebooks/."""
        given = Path(path).expanduser()
        return given if os.environ.get(folders.STAGING_VARIABLE) else kernel.project_root() / given

    def record(self, **facts: Any) -> None:
        """Add to run.json. The report keeps apart runs whose `conditions`, a dict, differ."""
        self._draft.add("facts", facts)

    def record_source(self, source: dict[str, Any]) -> None:
        """Record the model and corpus behind some embeddings or sentences."""
        self.record(source=source)
        if source.get("partial"):
            self.mark_partial(source.get("partial_reason", why_partial(source)))

    def record_treebank(self, bank: Treebank) -> None:
        """Record a treebank's checksums, and whether it is only a sample."""
        self.record(treebank=bank.checksums)
        if bank.partial:
            count = len(bank.splits["train"])
            self.mark_partial(f"{count:,} training sentences of {terms.in_words(bank.name)}")

    def mark_partial(self, reason: str) -> None:
        """From here on, every figure and table says so."""
        self._draft.add("partial", reason)

    def _partial_note(self, further: Iterable[str] = ()) -> str:
        reasons = dict.fromkeys([*self._draft.gathered("partial", so_far=True), *further])
        return f"Partial data: {'; '.join(reasons)}." if reasons else ""

    def progress(self, items: Collection[T], label: str, *, unit: str) -> Iterator[T]:
        """Loop over `items`, with a bar in JupyterLab and a line now and then in the terminal."""
        return each(items, label, unit=unit)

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
        self._draft.add("finding", {"topic": topic, "text": text, **facts})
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
        self._show(f"{caption}\n{table}", _folded(table, caption, f"z.{digits}f", is_open=not fold))

    def dropped_words(self, reasons: Mapping[str, str]) -> None:
        """Count the words that got no vector. They may be private, so only a file lists them."""
        table = pd.DataFrame(reasons.items(), columns=["word", "reason"])
        write_results(table, self.folder / "dropped_words.csv")
        if reasons:
            counts = table["reason"].value_counts().to_frame("words")
            self.table(counts, "Words with no vector. dropped_words.csv lists them.", fold=True)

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
        rows: pd.DataFrame | None = None,
        partial: Iterable[str] = (),
        headline: bool = False,
    ) -> None:
        """Show a figure with its numbers folded below it, and save it as PNG and PDF.

        The parts in `plots` know the rows that they drew, and the caption gets their models' names.
        `rows` has the numbers of a figure that you drew yourself. The run's page opens with the
        `headline` figure, or else with the first.
        """
        rows = plots.drawn(figure) if rows is None else rows
        if unnamed := [one for one in dict.fromkeys(rows.get("model", [])) if one not in caption]:
            caption += f" Model{'s' * (len(unnamed) > 1)}: {', '.join(unnamed)}."
        for text in figure.findobj(Text):
            text.set_text(without_paths(text.get_text()))
        if note := plots.literal(textwrap.fill(self._partial_note(partial), 130)):
            figure.supxlabel(note, x=0.995, ha="right", fontsize=7.5, color="#666666")
        png = plots.as_png(figure)
        (self.folder / f"{name}.png").write_bytes(png)
        figure.set_layout_engine("none")  # The PDF keeps the layout that the PNG got.
        figure.savefig(self.folder / f"{name}.pdf")
        plt.close(figure)
        shape = {"width": round(100 * figure.get_figwidth()), "alt": caption}
        shape |= {"headline": True} if headline else {}
        picture = {"image/png": base64.b64encode(png).decode(), "text/plain": caption}
        self._display(picture, {"image/png": shape})
        numbers = "" if rows.empty else _folded(rows, "The figure's numbers", "z.4g")
        self._show_caption(caption, numbers)

    def _show(self, text: str, markup: str) -> None:
        # These classes keep Jupyter from reading a pair of dollar signs as mathematics.
        markup = f'<div class="tex2jax_ignore mathjax_ignore">{markup}</div>'
        self._display({"text/plain": text, "text/html": markup}, {})

    def _show_caption(self, caption: str, below: str = "") -> None:
        self._show(caption, f'<p class="caption"><i>{html.escape(caption)}</i></p>{below}')

    def _display(self, data: dict[str, str], metadata: dict[str, Any]) -> None:
        data, metadata = without_paths([data, metadata])
        self._draft.add("output", nbformat.v4.new_output("display_data", data, metadata=metadata))
        display(data, metadata=metadata, raw=True)

    def finish(self, results: Any = None, **shared: Any) -> None:
        """Write results.csv and, last, run.json. A summary of other runs has neither.

        `results` is a results table or its rows, and `shared` fills the columns that they lack.
        """
        self._draft.end()
        if results is not None:
            rows = without_paths(results_table(results, **shared).to_dict("records"))
            write_results(results_table(rows), self.folder / folders.RESULTS)
            folders.write_record(self.folder, self._record())
        if not os.environ.get(folders.STAGING_VARIABLE):
            self._save_a_copy()

    def _save_a_copy(self) -> None:
        """A copy, so that cells can be run again after this. It has the outputs, for the report."""
        shown = nbformat.v4.new_code_cell(outputs=self._draft.gathered("output"))
        name = folders.run_name(self.notebook, self._draft.parameters | {"in": self._identity})
        with staging_in(interactive_folder()) as copy:
            shutil.copytree(self.folder, copy, dirs_exist_ok=True)
            write_text(
                copy / folders.SHOWN, nbformat.writes(nbformat.v4.new_notebook(cells=[shown]))
            )
            folders.publish_run(copy, interactive_folder() / name)
        display({"text/plain": f"Saved in outputs/{folders.INTERACTIVE}/{name}."}, raw=True)

    def _record(self) -> dict[str, Any]:
        file, torch = kernel.notebook_file(), sys.modules.get("torch")
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return {
            "notebook": file.stem if file else self.notebook,
            "chapter": self.notebook,
            "findings": self._draft.gathered("finding"),
            "parameters": self._draft.parameters,
            "axes": sorted(self._axes.intersection(self._draft.parameters)),
            **{name: fact for one in self._draft.gathered("facts") for name, fact in one.items()},
            "own_code": self.settings.own_code,
            "partial": list(dict.fromkeys(self._draft.gathered("partial"))),
            "results_sha256": folders.results_sha256(self.folder),
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
            "versions": {"python": platform.python_version(), **{p: version(p) for p in _PACKAGES}},
            "package_sha256": code_checksum(),
            "hardware": {
                "platform": f"{platform.system()} {platform.machine()}",
                "cores": os.cpu_count(),
                "memory_gb": round(psutil.virtual_memory().total / 1e9),
                "gpu": torch.cuda.get_device_name()
                if torch and torch.cuda.is_initialized()
                else None,
            },
            "peak_memory_mb": round(peak * (1 if sys.platform == "darwin" else 1024) / 1e6),
            "seconds": round(time.monotonic() - self._started, 1),
        }

    def _fingerprint(self) -> object:
        """For the key of a cached function that uses the run, most often for its progress bar."""
        return self.settings

    def __repr__(self) -> str:
        return f"<Run: {self.notebook}>"


def _folded(table: pd.DataFrame, caption: str, number: str, *, is_open: bool = False) -> str:
    if table.index.nlevels == table.columns.nlevels == 1 and table.columns.name is None:
        table = table.rename_axis(index=None, columns=table.index.name)  # One row of headings.
    with pd.option_context("display.max_colwidth", None):
        body = table.to_html(float_format=f"{{:{number}}}".format, na_rep="", border=0)
    return f"<details{' open' * is_open}><summary>{html.escape(caption)}</summary>{body}</details>"
