"""Every named data set: which files it has, whether they are here, and how to get them."""

from collections.abc import Iterator
from pathlib import Path

from ppce.data.corpora import EXCERPT, find_corpus, local_wikipedia
from ppce.data.sources import data_root, fetch, find_local, sources, under_data_root
from ppce.support.errors import MissingFileError, unknown
from ppce.support.files import cache_root

_SPLITS = ("train", "dev", "test")
_TRUTH = ("cities", "neg_cities", "sp_en_trans", "neg_sp_en_trans", "larger_than")
CANDIDATES = "lama/common_vocab_cased.txt"
HOME_MADE_GUM = [f"edge/gum/gum-{split}.conllu" for split in _SPLITS]

# Each data set's paths under PPCE_DATA. A folder stands for its files in sources.tsv, in their
# order there, which is train, dev, test.
_PATHS = {
    "men": ["lexical/men/"],
    "ws353": ["lexical/wordsim353/combined.tab"],
    "ws353-rel": ["lexical/wordsim353/wordsim_relatedness_goldstandard.txt"],
    "ws353-sim": ["lexical/wordsim353/wordsim_similarity_goldstandard.txt"],
    "simlex999": ["lexical/simlex999/"],
    "rw": ["lexical/rw/"],
    "rg65": ["lexical/rg65/"],
    "mturk287": ["lexical/mturk/EN-MTurk-287.txt"],
    "google": ["lexical/google/"],
    "msr": ["lexical/msr/"],
    "semeval2012": ["lexical/semeval2012/"],
    "simverb3500": ["lexical/simverb3500/"],
    "mturk771": ["lexical/mturk/EN-MTurk-771.txt"],
    "sst2": ["glue/SST-2/"],
    "mnli": ["glue/MNLI/"],
    "qnli": ["glue/QNLI/"],
    "rte": ["glue/RTE/"],
    "mrpc": ["glue/MRPC/"],
    "stsb": ["glue/STS-B/", "sentences/stsb/"],  # As a task of GLUE, and for sentence embeddings.
    "ewt": ["ud/UD_English-EWT/"],
    "google-re": [CANDIDATES, "lama/Google_RE/"],
    "trex": [CANDIDATES, "lama/relations.jsonl", "lama/TREx/"],
    "squad": [CANDIDATES, "lama/Squad/"],
    "conceptnet": [CANDIDATES, "lama/ConceptNet/"],
    "pos": ["ud/UD_English-EWT/"],
    "constituents": [f"edge/gum/gum-{split}.ptb" for split in _SPLITS],
    "dependencies": ["ud/UD_English-EWT/"],
    "entities": ["edge/ner_wnut17/"],
    "srl": [f"edge/srl_propbank_ewt/{split}.conll" for split in _SPLITS],
    "coreference": ["ud/UD_English-GUM/"],
    "pronouns": ["ud/UD_English-GUM/"],
    **{f"sts{year}": [f"sentences/sts{year}/"] for year in range(12, 17)},
    "sickr": ["sentences/sick/"],
    "cranfield": ["sentences/cranfield/"],
    **{f"truth:{name}": [f"sentences/truth/{name}.csv"] for name in _TRUTH},
}
# How to make the files that have no address, by their folder.
_ORIGINS = {
    "gum": "joined, by its splits.md, from https://github.com/amir-zeldes/gum",
    "srl_propbank_ewt": "made from https://github.com/propbank/propbank-release with EWT's words",
}


def files_of(name: str) -> list[str]:
    """A named data set's paths under PPCE_DATA."""
    # The user's GUM goes before UD's, as it has the sentences of the constituents' trees.
    if name in ("coreference", "pronouns") and any(map(find_local, HOME_MADE_GUM)):
        return HOME_MADE_GUM
    paths = []
    for entry in _PATHS[name]:
        listed = [path for path in sources() if path.startswith(entry)] or [entry]
        # If PPCE_DATA has some of T-REx's relations, only those are scored.
        own = list(filter(under_data_root, listed)) if entry == "lama/TREx/" else []
        paths += own or listed
    return paths


def fetch_data_set(name: str) -> list[Path]:
    """The local copies of a named data set's or corpus's files, downloaded if need be."""
    name = name.lower()
    if name.partition(":")[0] in (EXCERPT, "wikipedia"):
        return list(find_corpus(name).files)
    if name not in _PATHS:
        raise unknown("data set", name, [EXCERPT, "wikipedia", *_PATHS])
    for path in files_of(name):
        if find_local(path) is None and path not in sources():
            raise MissingFileError(
                f"{name} needs {path} under {data_root() or 'the folder that PPCE_DATA names'}. It "
                f"can't be downloaded: it is {_ORIGINS[Path(path).parent.name]}. Or give "
                f"{name}:FOLDER, or leave {name} out of tasks."
            )
    return list(map(fetch, files_of(name)))


def listing() -> Iterator[tuple[str, str]]:
    """Each name, and where its files would be taken from."""
    yield EXCERPT, "embedded"
    yield "wikipedia", "PPCE_DATA" if local_wikipedia() else "the Hugging Face hub or its cache"
    for name in _PATHS:
        yield name, ", ".join(sorted(set(map(_place, files_of(name)))))


def _place(path: str) -> str:
    if under_data_root(path):
        return "PPCE_DATA"
    if (file := find_local(path)) is None:
        return "not downloaded"
    return "cache" if file.is_relative_to(cache_root() / "data") else "embedded"
