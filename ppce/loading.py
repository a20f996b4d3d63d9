"""Open any file that ppce saved."""

from ppce.embeddings.words.word_embeddings import Embeddings
from ppce.postprocess.transformer import Postprocessor
from ppce.probes.layerwise.fitted import FittedProbe
from ppce.support import storage
from ppce.support.errors import InputError
from ppce.support.files import PathLike


def load(path: PathLike) -> Embeddings | Postprocessor | FittedProbe:
    """Read back what `save` wrote: word embeddings, a fitted method or a fitted probe.

    Example:
        >>> ppce.load("probe.safetensors").predict(["A fine film."])
    """
    header, tensors = storage.read(path)
    match header["kind"]:
        case "embeddings":
            return Embeddings._from_stored(header, tensors)
        case "postprocessor":
            return Postprocessor._from_stored(header, tensors)
        case "probe":
            return FittedProbe._from_stored(header, tensors)
    raise InputError(f"{path} holds {header['kind']}, which ppce.load does not open.")
