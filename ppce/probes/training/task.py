"""What the named probing tasks share: each is a view of one `LabelledData`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ppce.data.labelled import LabelledData


@dataclass(eq=False)
class Task:
    """It adds what one kind of probe needs. All else, such as its `name`, is that of `data`."""

    data: LabelledData

    def __getattr__(self, name: str) -> Any:
        if name == "data" or name.startswith("_"):  # `copy` asks before there is any data.
            raise AttributeError(name)
        return getattr(self.data, name)

    @property
    def test_groups(self) -> np.ndarray:
        """For each test row its sentence's number. Copies share one: they are not independent."""
        return pd.factorize(self.keys[self.sentence[self.data.rows("test")]])[0]
