"""What a run has gathered and not yet saved. A cell that is run again replaces its own part."""

import os
import weakref
from contextlib import ExitStack
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from IPython.core.getipython import get_ipython

from ppce.notebook import folders, kernel
from ppce.support.ownership import staging_in

_drafts: weakref.WeakKeyDictionary["Draft", None] = weakref.WeakKeyDictionary()


class Draft:
    def __init__(self, notebook: str, parameters: dict[str, Any]) -> None:
        self.notebook, self.parameters = notebook, parameters
        self.by_cell: dict[str, list[tuple[str, Any]]] = {}
        _drafts[self] = None
        if kernel.request():
            _forget_cells_that_run_again(get_ipython())

    def add(self, kind: str, item: Any) -> None:
        self.by_cell.setdefault(kernel.current_cell(), []).append((kind, item))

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


def interactive_folder() -> Path:
    return kernel.project_root() / "outputs" / folders.INTERACTIVE


@cache
def _forget_cells_that_run_again(shell: Any) -> None:
    def forget(info: object) -> None:
        gone = [kernel.current_cell(), *kernel.request()["metadata"].get("deletedCells", [])]
        for draft in _drafts:
            draft.by_cell |= {cell: [] for cell in gone if cell in draft.by_cell}

    shell.events.register("pre_run_cell", forget)
