"""One name for each model, so that results join each other and the paper's."""

from pathlib import Path

from ppce.support.files import PathLike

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
    folder = Path(name).expanduser()
    if name and folder.is_dir():
        return str(folder)
    owner = next((owner for start, owner in _OWNERS.items() if name.startswith(start)), None)
    return f"{owner}/{name}" if owner and "/" not in name else name
