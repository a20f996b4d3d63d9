"""A file of static word vectors, as embeddings of one layer."""

from collections.abc import Iterable

from ppce.data.formats.text import lookup_key
from ppce.data.formats.vector_files import read_vector_file
from ppce.embeddings.words.segmentation import language_code
from ppce.embeddings.words.word_embeddings import Embeddings, static_spelling
from ppce.support.errors import InputError, check_integer
from ppce.support.files import PathLike, existing_file


def read_vectors(
    path: PathLike,
    *,
    words: Iterable[str] | None = None,
    limit: int | None = None,
    case_sensitive: bool = False,
    language: str = "en",
) -> Embeddings:
    """A GloVe or word2vec file as layer 0: text, or binary if its name has .bin; packed or not.

    `words` keeps only those, and `limit` only the first so many. The methods' statistics and the
    analogy candidates come from the words that are kept.
    `language` decides how letter case is ignored.
    """
    file = existing_file(path)
    if isinstance(words, str):
        raise InputError(f"words must be a list, as in [{words!r}], not a string.")

    language = language_code(language)

    def key(word: str) -> str:
        return lookup_key(static_spelling(word), case_sensitive=case_sensitive, language=language)

    wanted = set(map(key, () if words is None else words))

    def keep(word: str) -> bool:
        # Of "the" and "The" only the first, which is the commoner.
        is_wanted = key(word) in wanted
        wanted.discard(key(word))
        return is_wanted

    most = None if limit is None else check_integer("limit", limit, minimum=1)
    found, matrix = read_vector_file(file, keep=None if words is None else keep, limit=most)
    return Embeddings.from_vectors(
        found, matrix, name=file.name, case_sensitive=case_sensitive, language=language
    )
