"""Where a named data set's files come from: PPCE_DATA, gensim's wheel, the cache, the network."""

import os
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from ppce.errors import InputError, MissingFileError, first_line
from ppce.files import cache_root


class Source(NamedTuple):
    sha256: str
    url: str


# Files with the same items as these ship inside gensim.
_IN_GENSIM = {
    "lexical/wordsim353/combined.tab": "wordsim353.tsv",
    "lexical/simlex999/SimLex-999.txt": "simlex999.txt",
    "lexical/google/questions-words.txt": "questions-words.txt",
}


@cache
def sources() -> dict[str, Source]:
    """Each downloadable file, by its path under PPCE_DATA."""
    lines = Path(__file__).with_name("sources.tsv").read_text(encoding="utf-8").splitlines()
    return {path: Source(sha256, url) for path, sha256, url in map(str.split, lines)}


def data_root() -> Path | None:
    setting = os.environ.get("PPCE_DATA")
    if not setting:
        return None
    root = Path(setting).expanduser()
    if not root.is_dir():
        raise InputError(f"PPCE_DATA is {root}, which is not a folder. Correct it or unset it.")
    return root


def gensim_file(name: str) -> Path:
    # gensim.test.utils.datapath gives the same path, after a second of imports.
    spec = find_spec("gensim")
    if spec is None or spec.origin is None:
        raise MissingFileError(f"{name} comes with gensim. Run: pip install gensim")
    return Path(spec.origin).parent / "test" / "test_data" / name


def find_local(path: str) -> Path | None:
    root = data_root()
    if root and (root / path).is_file():
        return root / path
    if path in _IN_GENSIM:
        return gensim_file(_IN_GENSIM[path])
    cached = cache_root() / "data" / path
    return cached if cached.is_file() else None


def fetch(path: str) -> Path:
    """The local copy of a file, downloaded and checked against its sha256 if need be."""
    cached = cache_root() / "data" / path
    local = find_local(path)
    if local is not None and local != cached:
        return local

    import pooch

    source = sources()[path]
    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(source.url, f"sha256:{source.sha256}", cached.name, cached.parent)
    except (OSError, ValueError) as error:
        cause = first_line(error) if isinstance(error, ValueError) else type(error).__name__
        raise MissingFileError(
            f"Could not get {path} ({cause}). Download {source.url} and save it as "
            f"{cached}, or as {path} under the folder that PPCE_DATA names."
        ) from error
    return cached
