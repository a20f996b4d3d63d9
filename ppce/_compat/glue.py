"""`ppce.evaluation.glue` of release 0.1."""

from typing import Any

import numpy as np

from ppce.data.glue import GlueTask
from ppce.evaluation.significance import mcnemar
from ppce.probes.glue import Predictions, jiant_schedule
from ppce.probes.glue_tasks import TokenisedTask

__all__ = ["Architecture", "GlueScorer", "TokenisedTask", "jiant_schedule"]

# Its fields are now the keyword arguments of SentenceClassifier.
Architecture = dict


class GlueScorer:
    def __init__(self, task: GlueTask, *, resamples: int) -> None:
        self.metric = "accuracy" if task.classes else "corr"
        self._task, self._resamples = task, resamples

    def row(self, predicted: np.ndarray) -> dict[str, Any]:
        return Predictions(self._task, predicted, np.nan).scores(resamples=self._resamples)[0]

    def p_value(self, predicted: np.ndarray, baseline: np.ndarray) -> float:
        own, other = (Predictions(self._task, one, np.nan) for one in (predicted, baseline))
        if self._task.classes:
            return mcnemar(own.correct, other.correct)
        return own.bootstrap_p_value(other)
