"""What each cell of the live kernel has added to its run. A cell run again replaces its part."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import takewhile
from typing import Any

from IPython.core.getipython import get_ipython

from ppce.support.errors import InputError


@dataclass
class Cell:
    """`parameters` has the values, at the cell's end, of those that its work rests on.

    Those are the ones that it `read`, or all of them if it added to the run.
    """

    source: str = ""
    read: set[str] = field(default_factory=set)
    adds_to_run: bool = False
    parameters: dict[str, Any] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    cost: dict[str, Any] = field(default_factory=dict)
    partial: list[str] = field(default_factory=list)
    findings: list[dict[str, Any]] = field(default_factory=list)
    outputs: list[dict[str, Any]] = field(default_factory=list)


class Cells:
    """In the order of their first run. Outside a kernel, the whole program is one cell."""

    def __init__(self) -> None:
        self.current = Cell()
        self.parameters: Callable[[], dict[str, Any]] = dict
        self._by_id = {"": self.current}

    def __iter__(self) -> Iterator[Cell]:
        return iter(self._by_id.values())

    def so_far(self) -> list[Cell]:
        """Up to the current one: a cell that is run again must not see what later ones added."""
        return [*takewhile(lambda cell: cell is not self.current, self), self.current]

    def begin(self, info: Any) -> None:
        """For IPython's pre_run_cell. Only some clients, such as JupyterLab, give cells ids."""
        ended = self.current
        if ended.read or ended.adds_to_run:
            with suppress(InputError):  # The cell has shown it already.
                now = self.parameters()
                ended.parameters = {n: now[n] for n in now if ended.adds_to_run or n in ended.read}
        request = getattr(get_ipython(), "parent_header", {})
        for deleted in request.get("metadata", {}).get("deletedCells", []):
            self._by_id.pop(deleted, None)
        self.current = self._by_id[info.cell_id or info.raw_cell] = Cell(info.raw_cell)


@cache
def cells_of(shell: Any) -> Cells:
    cells = Cells()
    shell.events.register("pre_run_cell", cells.begin)
    return cells


def shorten_interrupts() -> None:
    """From here on, an interrupt shows one line in place of a traceback."""

    def show(shell: Any, kind: type, error: Any, traceback: Any, **options: Any) -> None:
        line = "Interrupted. Finished work is in the cache: run the cell again to go on from there."
        error._render_traceback_ = lambda: [line]
        shell.showtraceback((kind, error, traceback))

    if shell := get_ipython():
        shell.set_custom_exc((KeyboardInterrupt,), show)
