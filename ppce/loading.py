"""Open any file that ppce saved."""

from ppce import storage
from ppce.errors import InputError
from ppce.files import PathLike
from ppce.postprocess.transformer import Postprocessor
from ppce.representations.embeddings import Embeddings


def load(path: PathLike) -> Embeddings | Postprocessor:
    """Read back what `Embeddings.save` or a fitted postprocessor's `save` wrote."""
    header, tensors = storage.read(path)
    match header["kind"]:
        case "embeddings":
            return Embeddings._from_stored(header, tensors)
        case "postprocessor":
            return Postprocessor._from_stored(header, tensors)
    raise InputError(f"{path} holds {header['kind']}, which ppce.load does not open.")
