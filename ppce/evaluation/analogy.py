"""Answer "a is to b as c is to ?" for many questions from one Gram matrix."""

import numpy as np

RULES = ("3cosadd", "3cosmul")

_GRAM_ENTRIES = 1 << 24
_SCORES_PER_BLOCK = 1 << 17  # Small enough to stay in the processor's cache.
_COSMUL_EPSILON = 1e-6


def answer(
    unit: np.ndarray,
    questions: np.ndarray,
    candidates: np.ndarray,
    same_word: np.ndarray,
    rule: str,
) -> np.ndarray:
    """The best candidate for each question, other than its own three words; -1 if there is none.

    `unit` is (rows, dim); `questions` (n, 3) and `candidates` (m,) are rows of it. `same_word`
    maps each row to the first that spells the same word, as answers and questions do.
    """
    asked, local = np.unique(questions, return_inverse=True)
    a, b, c = local.reshape(-1, 3).T
    best = np.full(len(questions), -np.inf, dtype=np.float32)
    answers = np.full(len(questions), -1)
    width = max(1, _GRAM_ENTRIES // len(asked))
    for start in range(0, len(candidates), width):
        columns = candidates[start : start + width]
        cosines = unit[asked] @ unit[columns].T
        if rule == "3cosmul":
            # In logarithms the product is a sum, and both rules share the loop below.
            shifted = np.maximum((1 + cosines) / 2, 1e-30)
            attract, repel = np.log(shifted), -np.log(shifted + _COSMUL_EPSILON)
        else:
            attract, repel = cosines, -cosines
        own = asked[:, None] == same_word[columns]
        attract[own] = repel[own] = -np.inf

        step = max(1, _SCORES_PER_BLOCK // len(columns))
        for first in range(0, len(questions), step):
            block = slice(first, first + step)
            scores = repel[a[block]]
            scores += attract[b[block]]
            scores += attract[c[block]]
            winners = scores.argmax(axis=1)
            top = scores[np.arange(len(scores)), winners]
            answers[block] = np.where(
                top > best[block], same_word[columns[winners]], answers[block]
            )
            best[block] = np.maximum(top, best[block])
    return answers
