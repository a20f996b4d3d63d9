"""What the named probing tasks share: each is a view of one `LabelledData`."""

from dataclasses import dataclass
from typing import Any

from ppce.data.labelled import LabelledData


@dataclass(eq=False)
class Task:
    """It adds what one kind of probe needs. All else, such as its `name`, is that of `data`."""

    data: LabelledData

    def __getattr__(self, name: str) -> Any:
        if name == "data" or name.startswith("_"):  # `copy` asks before there is any data.
            raise AttributeError(name)
        return getattr(self.data, name)
