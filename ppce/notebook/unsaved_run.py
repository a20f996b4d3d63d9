"""What a run has gathered and not yet saved. A cell that is run again replaces its own part."""

import os
import weakref
from contextlib import ExitStack
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from IPython.core.getipython import get_ipython

from ppce.notebook import folders, kernel
from ppce.notebook.settings import Settings
from ppce.support.errors import InputError
from ppce.support.ownership import staging_in

# By the cell that makes the run, and the run's name.
_latest: dict[tuple[str, str], "Draft"] = {}


class Draft:
    """Variables outlive the parameters that made them, so it also knows which cells are stale.

    Attributes:
        needed: The cells that led to the run's first saving, or as far as it has come.
        stale: Those that have not been run since a parameter changed, each with its name.
        changed: The parameters that had another value while a cell added to this draft.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings, self.parameters = settings, settings.as_json()
        self.by_cell: dict[str, list[tuple[str, Any]]] = {}
        self.needed: set[str] = set()
        self.stale: dict[str, str] = {}
        self.changed: list[str] = []
        self._was_saved = False

    def changes_in(self, settings: Settings) -> list[str]:
        now = settings.as_json()
        return self.changed or [name for name in now if now[name] != self.parameters.get(name)]

    def begin(self, cell: str) -> None:
        self.by_cell[cell] = []
        self.stale.pop(cell, None)

    def add(self, kind: str, item: Any) -> None:
        self.by_cell.setdefault(kernel.current_cell(), []).append((kind, item))
        self.changed = self.changes_in(self.settings)
        if not (self._was_saved or self.changed):
            self.needed = {*self.by_cell, *self.stale}

    def end(self) -> None:
        """Refuse to save numbers under other parameters than made them."""
        self.add("end", None)
        # Run All may never reach a scratch cell, so a later draft does not ask for it again.
        self.needed -= self.stale.keys()
        if names := [*self.changed, *self.stale.values()]:
            raise InputError(
                f"Nothing is saved, because a part of this run had another {names[0]}. Run all "
                "cells; whatever is finished comes from the cache. If a loop or a later cell "
                f"reuses the name {names[0]}, give it another name."
            )
        self._was_saved = True

    def gathered(self, kind: str, *, so_far: bool = False) -> list[Any]:
        """With `so_far`, a cell that is run again does not see what later ones added."""
        cells, now = list(self.by_cell), kernel.current_cell()
        cells = cells[: cells.index(now) + 1] if so_far and now in cells else cells
        return [item for cell in cells for its, item in self.by_cell[cell] if its == kind]

    @cached_property
    def folder(self) -> Path:
        """The one that `ppce run` names, or a hidden one that goes when this draft does."""
        if given := os.environ.get(folders.STAGING_VARIABLE):
            return Path(given)
        weakref.finalize(self, (stack := ExitStack()).close)
        return stack.enter_context(staging_in(interactive_folder()))


def draft_for(name: str, settings: Settings) -> Draft:
    """Run All makes new settings, and so starts afresh. The run's own cell alone goes on."""
    cell = kernel.current_cell()
    draft = earlier = _latest.get((cell, name)) or Draft(settings)
    if earlier.changes_in(settings) or earlier.settings is not settings:
        draft = Draft(settings)
        draft.needed = earlier.needed
        names = [*earlier.changes_in(settings), *earlier.stale.values()]
        draft.stale = dict.fromkeys(earlier.needed, names[0]) if names else {}
    draft.begin(cell)
    _latest[cell, name] = draft
    if kernel.request():
        _forget_cells_that_run_again(get_ipython())
    return draft


def interactive_folder() -> Path:
    return kernel.project_root() / "outputs" / folders.INTERACTIVE


@cache
def _forget_cells_that_run_again(shell: Any) -> None:
    def forget(info: object) -> None:
        for draft in _latest.values():
            draft.begin(kernel.current_cell())
            for cell in kernel.request()["metadata"].get("deletedCells", []):
                draft.begin(cell)
                del draft.by_cell[cell]
                draft.needed.discard(cell)

    shell.events.register("pre_run_cell", forget)
