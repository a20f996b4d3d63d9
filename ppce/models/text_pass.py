"""Former names, until their callers have moved."""

from typing import Any

import numpy as np

from ppce.models import texts
from ppce.models.texts import POOLINGS as POOLINGS
from ppce.models.texts import Reading as Reading
from ppce.models.texts import View as View


class TextReader(texts.TextReader):
    def weight_of_each_id(self, view: View) -> np.ndarray:
        weights = np.ones(len(self.pieces.tokenizer)) if view.idf is None else np.array(view.idf)
        if not view.special_tokens:
            weights[self.specials] = 0
        return weights


inverse_document_frequency: Any = TextReader.idf
pooled_texts: Any = TextReader.pooled
