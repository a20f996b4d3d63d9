"""`Run` as release 0.1 made it: from the parameters' values, with presets looked up by name."""

from typing import Any

from ppce._compat.records import comparability
from ppce._compat.settings import resolve
from ppce.notebook import run
from ppce.notebook.run import peak_memory_mb

__all__ = ["Run", "peak_memory_mb"]


class Run(run.Run):
    def __init__(self, notebook: str, /, **parameters: Any) -> None:
        super().__init__(notebook, resolve(notebook, parameters))
        self.record(**comparability(notebook, self.settings.as_json()))
