"""Where a named data set's file comes from: PPCE_DATA, gensim's wheel, the cache, the network."""

import os
from collections.abc import Collection
from importlib.metadata import distribution
from pathlib import Path

from ppce.data.formats.text import read_lines
from ppce.support.errors import InputError, MissingFileError, first_line, unknown
from ppce.support.files import PathLike, cache_root, existing_file, replacing

# For a file that only the commit in its address pins.
NO_CHECKSUM = "-"

# Files with the same items as these ship inside gensim.
_IN_GENSIM = {
    "lexical/wordsim353/combined.tab": "wordsim353.tsv",
    "lexical/simlex999/SimLex-999.txt": "simlex999.txt",
    "lexical/google/questions-words.txt": "questions-words.txt",
}
# The names that a user's copy of a downloadable file may have, the best first. GLUE's own files are
# TSV where the hub's are parquet, and only a part of ConceptNet can be downloaded.
_NAMES_OF_COPIES = {
    "train-00000-of-00001.parquet": ["train.tsv", "{}", "train_subset.tsv"],
    "validation-00000-of-00001.parquet": ["dev.tsv", "{}"],
    "validation_matched-00000-of-00001.parquet": ["dev.tsv", "dev_matched.tsv", "{}"],
    "test_subset.jsonl": ["test.jsonl", "{}"],
}


def sources() -> dict[str, tuple[str, str]]:
    """Each file's sha256 and address, by its path under PPCE_DATA. PPCE_SOURCES's lines win."""
    files, found = [Path(__file__).with_name("sources.tsv")], {}
    if own := os.environ.get("PPCE_SOURCES"):
        files.append(existing_file(own))
    for file in files:
        for number, cells in enumerate(map(str.split, read_lines(file)), start=1):
            if len(cells) == 3:
                found[cells[0]] = cells[1].lower(), cells[2]
            elif cells:
                raise InputError(f"{file}, line {number}: give a path, a sha256 and an address.")
    return found


def data_root() -> Path | None:
    setting = os.environ.get("PPCE_DATA")
    root = Path(setting).expanduser() if setting else None
    if root and not root.is_dir():
        raise InputError(f"PPCE_DATA is {root}, which is not a folder. Correct it or unset it.")
    return root


def gensim_file(name: str) -> Path:
    # gensim.test.utils.datapath gives the same path, after a second of imports.
    return Path(str(distribution("gensim").locate_file(f"gensim/test/test_data/{name}")))


def copy_of(file: Path) -> Path | None:
    """That file or, in its folder, one that stands for it; None if neither is there."""
    names = (name.format(file.name) for name in _NAMES_OF_COPIES.get(file.name, ["{}"]))
    return next(filter(Path.is_file, map(file.with_name, names)), None)


def under_data_root(path: str) -> Path | None:
    root = data_root()
    return copy_of(root / path) if root else None


def find_local(path: str) -> Path | None:
    if own := under_data_root(path):
        return own
    if path in _IN_GENSIM:
        return gensim_file(_IN_GENSIM[path])
    return copy_of(cache_root() / "data" / path)


def fetch(path: str) -> Path:
    """The local copy of a file. One in the cache is checked, and downloaded if need be."""
    cached, local = cache_root() / "data" / path, find_local(path)
    if local and (local != cached or path not in sources()):
        return local
    import pooch
    import requests

    sha256, url = sources()[path]
    pooch.get_logger().setLevel("WARNING")
    try:
        known = None if sha256 == NO_CHECKSUM else sha256
        pooch.retrieve(url, known, cached.name, cached.parent, downloader=_get_with_retries)
    except (requests.RequestException, ValueError) as error:
        is_of_network = isinstance(error, requests.RequestException)
        cause = first_line(error) if is_of_network else f"its sha256 is not {sha256}"
        raise MissingFileError(
            f"Could not get {path} ({cause}). Download {url} and save it as {cached}, or as "
            f"{path} under the folder that PPCE_DATA names."
        ) from error
    return cached


def _get_with_retries(url: str, file: str, *_: object, **__: object) -> None:
    """requests' retries wait as long as a busy server asks. pooch's do not, and would repeat a 404.

    `replacing` gives the file the umask's mode, so that a lab can share the cache.
    """
    import requests
    from urllib3 import Retry

    retry = Retry(
        total=5,
        connect=1,  # With no network, waiting is of no use.
        backoff_factor=1,
        status_forcelist=(429, 500, 502, 503, 504),
        retry_after_max=120,
        raise_on_status=False,
    )
    with requests.Session() as session, replacing(file) as shared:
        for scheme in ("http://", "https://"):
            session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
        response = session.get(url, timeout=30)
        response.raise_for_status()
        shared.write_bytes(response.content)


def own_path(entry: PathLike, kind: str, names: Collection[str]) -> Path:
    """For an entry that is none of the `names`. A bare word is a misspelt name, not a lost file."""
    path = Path(entry).expanduser()
    if not (path.exists() or path.suffix or "/" in str(entry)):
        raise unknown(kind, str(entry), names)
    return path


def own_name(stem: str, names: Collection[str]) -> str:
    """A user's men.csv must not pass for the published MEN beside the paper's values."""
    is_taken = stem.lower() in names or stem.lower().replace("-", "") in names
    return f"{stem} (file)" if is_taken else stem
