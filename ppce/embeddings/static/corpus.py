"""The sentences that a teacher reads: from a named corpus, from files, or from a list of texts."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from ppce.data.corpora import Corpus, find_corpus
from ppce.data.formats.corpus_files import whole_or_split
from ppce.data.sentence_tasks import letters_of
from ppce.embeddings.cached_passes import sample_texts
from ppce.embeddings.sentences.embedder import checked_texts
from ppce.embeddings.sentences.plan import FEWEST_TEXTS
from ppce.embeddings.words.reservoirs import Reservoirs, offer_to_one
from ppce.embeddings.words.segmentation import language_code
from ppce.models.texts import text_blocks
from ppce.support.errors import InputError, check_integer
from ppce.support.files import json_sha256

_FILE_NAME = re.compile(r"\S*[/.]\w+|\S*\*\S*|wikipedia\S*")


def sentences_of(
    corpus: Any, count: int, seed: int, language: str, exclude: Iterable[str]
) -> tuple[list[str], dict[str, Any]]:
    """Those that are drawn and not excluded, and what to record of them."""
    is_one = isinstance(corpus, str | os.PathLike | Corpus)
    entries = [corpus] if is_one else list(checked_texts(corpus))
    check_integer("sentences", count, minimum=1)
    if is_one or 2 * sum(map(_is_a_file, entries[:100])) > len(entries[:100]):
        found = find_corpus(corpus if is_one else entries)
        drawn = sample_texts(found, count, seed=seed, language=language, short=True)
        about: dict[str, Any] = {"corpus": found.name, "partial": found.partial}
    else:
        kept: Reservoirs = [[]]
        offer_to_one(
            kept, list(_as_lines(entries, language)), capacity=count, seed=seed, short=True
        )
        drawn, about = [text for _, text in kept[0]], {"corpus": "a list of texts"}
    excluded = set(map(letters_of, _as_lines(checked_texts(exclude), language)))
    texts = [text for text in drawn if not (excluded and letters_of(text) in excluded)]
    if len(texts) < FEWEST_TEXTS:
        raise InputError(
            f"The corpus gives {len(texts)} distinct sentences that are not scored on. Check its "
            "path, or give thousands."
        )
    about |= {"sentences": len(texts), "excluded_sentences": len(drawn) - len(texts)}
    return texts, about | {"seed": seed, "texts_sha256": json_sha256(texts)}


def _as_lines(texts: Iterable[str], language: str) -> Iterator[str]:
    """Each text is read as a line of a file is."""
    code = language_code(language)
    for text in chain.from_iterable(text_blocks(texts)):
        yield from whole_or_split(text, code)


def _is_a_file(entry: object) -> bool:
    """Or is meant as one, so that a wrong path is an error and never a text."""
    is_named = isinstance(entry, str) and (_FILE_NAME.fullmatch(entry) or os.path.exists(entry))  # noqa: PTH110
    return bool(is_named) or isinstance(entry, os.PathLike)
