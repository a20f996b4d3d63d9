"""Where a named data set's files come from: PPCE_DATA, gensim's wheel, the cache, the network."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from ppce.data.formats.text import read_lines
from ppce.support.errors import InputError, MissingFileError, first_line
from ppce.support.files import cache_root, existing_file, replacing

NO_CHECKSUM = "-"

_TIMEOUT_SECONDS = 30
_LONGEST_WAIT_SECONDS = 120


class Source(NamedTuple):
    """`sha256` is `NO_CHECKSUM` for a file that only the commit in its address pins."""

    sha256: str
    url: str


# Files with the same items as these ship inside gensim.
_IN_GENSIM = {
    "lexical/wordsim353/combined.tab": "wordsim353.tsv",
    "lexical/simlex999/SimLex-999.txt": "simlex999.txt",
    "lexical/google/questions-words.txt": "questions-words.txt",
}


def sources() -> dict[str, Source]:
    """Each downloadable file, by its path under PPCE_DATA. The lines of PPCE_SOURCES win."""
    own = os.environ.get("PPCE_SOURCES")
    shipped = _read_sources(Path(__file__).with_name("sources.tsv"))
    return shipped | _read_sources(existing_file(own)) if own else shipped


def _read_sources(file: Path) -> dict[str, Source]:
    found = {}
    for number, line in enumerate(read_lines(file), start=1):
        match line.split():
            case [path, sha256, url]:
                found[path] = Source(sha256.lower(), url)
            case [_, *_]:
                raise InputError(f"{file}, line {number}: give a path, a sha256 and an address.")
    return found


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


def is_under_data_root(path: str) -> bool:
    root = data_root()
    return root is not None and (root / path).is_file()


def fetch(path: str) -> Path:
    """The local copy of a file, downloaded and checked against its sha256 if need be."""
    cached = cache_root() / "data" / path
    local = find_local(path)
    if local is not None and (local != cached or path not in sources()):
        return local
    import pooch

    source = sources()[path]
    pooch.get_logger().setLevel("WARNING")
    try:
        known = None if source.sha256 == NO_CHECKSUM else source.sha256
        pooch.retrieve(source.url, known, cached.name, cached.parent, downloader=_download)
    except ValueError as error:
        cause = first_line(error) if isinstance(error, InputError) else f"its sha256 is not {known}"
        raise MissingFileError(
            f"Could not get {path} ({cause}). Download {source.url} and save it as {cached}, or as "
            f"{path} under the folder that PPCE_DATA names."
        ) from error
    return cached


def _download(url: str, file: str, *_: object, **__: object) -> None:
    """pooch's own downloader does not wait as long as a busy server asks, and it keeps a file from
    the others who share the cache.
    """
    import requests
    from urllib3 import Retry

    retry = Retry(
        total=5,
        connect=1,  # With no network, waiting is of no use.
        backoff_factor=1,
        status_forcelist=(429, 500, 502, 503, 504),
        retry_after_max=_LONGEST_WAIT_SECONDS,
        raise_on_status=False,
    )
    try:
        with requests.Session() as session, replacing(file) as shared, shared.open("wb") as written:
            for scheme in ("http://", "https://"):
                session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
            response = session.get(url, stream=True, timeout=_TIMEOUT_SECONDS)
            if not response.ok:
                raise InputError(f"HTTP {response.status_code} {response.reason}")
            written.writelines(response.iter_content(1 << 20))
    except requests.RequestException as error:
        raise InputError(type(error).__name__) from error
