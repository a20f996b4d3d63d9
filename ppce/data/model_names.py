"""One name for each model, so that results join each other and the paper's."""

from pathlib import Path

from ppce.support.errors import InputError
from ppce.support.files import PathLike
from ppce.support.private_paths import HIDDEN, recall_path

# The hub still answers to the short names that these families had before they had owners.
_OWNERS = {
    "bert-": "google-bert",
    "roberta-": "FacebookAI",
    "xlm-roberta-": "FacebookAI",
    "gpt2": "openai-community",
    "xlnet-": "xlnet",
    "t5-": "google-t5",
    "albert-": "albert",
    "distilbert-": "distilbert",
    "distilgpt2": "distilbert",
    "distilroberta-": "distilbert",
}


def canonical_model(model: PathLike) -> str:
    """A folder's path, or the full hub id: "gpt2" is "openai-community/gpt2"."""
    name = str(model).strip()
    if name.startswith(HIDDEN):  # The `source` of a stored transform or probe names a folder so.
        if not ((folder := recall_path(name)) and folder.is_dir()):
            raise InputError(f"The model's folder {Path(name).name} is not here. Give its path.")
        return str(folder)
    folder = Path(name).expanduser()
    if name and folder.is_dir():
        return str(folder)
    owner = next((owner for start, owner in _OWNERS.items() if name.startswith(start)), None)
    return f"{owner}/{name}" if owner and "/" not in name else name
