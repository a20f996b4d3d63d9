"""One pass of a model over a corpus, for each piece's sum of states and each text's vector."""

from pathlib import Path

import numpy as np

from ppce.embeddings.words.extraction import require_room, summed
from ppce.embeddings.words.tally import Tally
from ppce.models.batching import Request
from ppce.models.model import Model
from ppce.models.texts import Reading, TextReader, View

_TEXTS_PER_BLOCK = 256
_PIECES_PER_BLOCK = 2048


def needs(encoder: Model, texts: list[str]) -> tuple[int, str, str]:
    """The bytes of the sums and, in case there is no room, the work in words and some advice."""
    size = 4 * (len(encoder.tokenizer) + len(texts)) * len(encoder.layers) * encoder.dim
    work = f"Distilling {len(texts):,} sentences at {len(encoder.layers)} layers"
    return size, work, "Ask for fewer layers or sentences."


def piece_sums(
    encoder: Model, reading: Reading, view: View, texts: list[str], checkpoint: Path
) -> Tally:
    """Its sums have a row for each piece, and below those a row for each text, pooled by `view`.

    Each piece is also read alone, as one more context, so that one which no text has gets a row.
    """
    require_room(encoder, *needs(encoder, texts))
    reader, pieces = TextReader(encoder, reading), len(encoder.tokenizer)
    (prompt,) = encoder.pieces.ids([reader.before.rstrip(" ")])

    def read(block: range) -> tuple[list[Request], list[int]]:
        if block.start < pieces:
            return [reader.with_pieces([*prompt, piece], None)[0] for piece in block], list(block)
        requests, rows = [], []
        for row, ids in zip(block, reader.ids(texts[n - pieces] for n in block), strict=True):
            request, its_pieces = reader.with_pieces(ids, view)
            requests.append(request)
            rows += [*its_pieces, row]
        return requests, rows

    def empty() -> dict[str, np.ndarray]:
        shape = (pieces + len(texts), encoder.dim)
        sums = {f"{layer}.sums": np.zeros(shape, np.float32) for layer in encoder.layers}
        return sums | {"counts": np.zeros(shape[0], np.int64)}

    # A token that was added to the tokenizer may have no embedding in the model.
    blocks = _blocks(range(min(pieces, encoder.pieces.rows)), _PIECES_PER_BLOCK)
    blocks += _blocks(range(pieces, pieces + len(texts)), _TEXTS_PER_BLOCK)
    return summed(encoder, blocks, read, empty, job="pieces", checkpoint=checkpoint)


def _blocks(rows: range, size: int) -> list[range]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
