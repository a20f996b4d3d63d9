"""Read a model's hidden states. What differs between families is measured, not listed."""

import copy
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from itertools import accumulate
from threading import RLock
from typing import Any

import torch

from ppce.models import unpadded
from ppce.models.batching import PIECES_PER_BATCH, PIECES_PER_ROW, SHARE_OF_PADDING, padded_batches
from ppce.models.identity import meddling_in
from ppce.models.pieces import PieceTokenizer
from ppce.models.sites import Site, find_sites
from ppce.support.devices import is_out_of_memory, out_of_memory
from ppce.support.errors import InputError, first_line
from ppce.support.layers import check_layers

# For models with relative positions, which report no limit: the length they were trained on.
_DEFAULT_MAX_LENGTH = 512
# States that are closer than this share of their length differ by float32's rounding alone.
_NOISE = 1e-4
# A pass puts hooks and its own attention on the model, so threads must take turns.
_TURN = RLock()


class _DeepEnoughError(Exception):
    """Ends a forward pass once the deepest layer wanted is in hand."""


class Network:
    """`depth` is the last layer's number, and `width` how many pieces fit in one input.

    `whole` is the model as it was loaded, and `model` the same without its head. `longest` is how
    many pieces it has positions for. `minds_padding` says that padding reaches a sentence's states
    in spite of the attention mask. Its states are those of `site`, which has `dim` neurons.
    """

    site = "residual"

    def __init__(
        self, name: str, whole: Any, pieces: PieceTokenizer, *, with_head: bool = False
    ) -> None:
        self.name, self.whole, self.pieces = name, whole, pieces
        self.model = model = whole.base_model if with_head else whole
        frame = pieces.frames["input_ids"]
        self.offset = len(frame.before)
        self.takes_bos = not frame.before and pieces.tokenizer.bos_token_id is not None
        self.longest = _positions(model)
        window = min(self.longest, pieces.tokenizer.model_max_length or self.longest)
        window = window if 0 < window < 10**8 else _DEFAULT_MAX_LENGTH
        self.width = window - len(frame.before) - len(frame.after)
        accepted = inspect.signature(model.forward).parameters
        self._input_names = [name for name in pieces.frames if name in accepted]
        self.options = {"use_cache": False} if "use_cache" in accepted else {}

        # Ids from all over the vocabulary, as the first ones are often unused and nearly alike.
        a, b, c, d, e = (pieces.tokenizer.vocab_size * part // 8 for part in range(3, 8))
        # Rows of one pass are rounded alike, even by a mixture of experts in half precision.
        probe = self.inputs([[a, b, c, d, e], [a, b, e, c, d], [c, b], [c, b]])
        is_real = probe["attention_mask"][3].bool()
        probe["input_ids"][3, ~is_real] = a
        self._omits_embeddings = False
        try:
            states = self._all_states(probe)
            alone = self._all_states(self.inputs([[c, b]]))[-1][0]
        except (TypeError, ValueError, AttributeError, IndexError, RuntimeError) as error:
            if is_out_of_memory(error):
                raise out_of_memory(f"{name} reads its first words") from error
            raise InputError(
                f"{name} can't encode text ({first_line(error)}). Choose a text model."
            ) from error
        self.depth = len(states) - 1
        self.dim: int = states[0].shape[-1]
        if any(state.shape != (*probe["input_ids"].shape, self.dim) for state in states):
            raise InputError(
                f"The layers of {name} differ in width or length, so they can't be compared. "
                "Choose a model with one hidden size."
            )
        last, kept = states[-1], self.offset + 2
        sees_ahead = _differ(last[0, :kept], last[1, :kept])
        self.causal = _differ(last[0], last[1]) and not sees_ahead

        # Passes of two shapes are rounded differently, which in half precision hides a small leak.
        # What the padding holds shows that one.
        padded, otherwise_padded = last[2:, is_real]
        floats = (one.dtype for one in model.parameters() if one.is_floating_point())
        rounding = max(_NOISE, *(8 * torch.finfo(kind).eps for kind in set(floats)))
        self.minds_padding = _differ(padded, alone, rounding) or _differ(padded, otherwise_padded)

        self.blocks = self._find_blocks(probe, states)
        # If the blocks start from it, layer 0 is the embeddings even with context, as MobileBERT's.
        if self.blocks is None and _differ(*states[0][1:3, self.offset + 1]):
            self._omits_embeddings = True
            self.blocks = self._find_blocks(probe, self.by_layer(states, probe))
            if self.blocks is None:
                raise InputError(
                    f"The first states that {name} gives are not its embeddings, so its layers "
                    "can't be numbered. Choose another model."
                )
        self._sites: list[dict[str, Site]] = []
        if self.blocks is not None:
            run = partial(model, **self.inputs([[a, b, c, d, e]]), **self.options)
            self._sites = find_sites(self.blocks, run, rounding)
        # The neurons of each site that the model has.
        self.site_dims = {"residual": self.dim}
        self.site_dims |= {name: site.width for one in self._sites for name, site in one.items()}
        self._may_unpad = self._is_same_in_one_row(rounding)
        # The pieces in a batch. A pass that runs out of memory lowers it.
        self.budget = PIECES_PER_ROW if self._may_unpad else PIECES_PER_BATCH[model.device.type]

    @property
    def needs_no_padding(self) -> bool:
        """A user's hook expects a row for each sentence, so it rules out one long row."""
        return self._may_unpad and not meddling_in(self.model)

    def at(self, site: str) -> "Network":
        """A copy that reads and edits one of `site_dims`."""
        if site == self.site:
            return self
        other = copy.copy(self)
        other.site, other.dim = site, self.site_dims[site]
        return other

    def without_frames(self) -> "Network":
        """A copy that puts no special token around what it is given."""
        bare, frames = copy.copy(self), self.pieces.frames
        bare.pieces = copy.copy(self.pieces)
        bare.pieces.frames = {name: f._replace(before=[], after=[]) for name, f in frames.items()}
        bare.offset, bare.width = 0, self.width + self.offset + len(frames["input_ids"].after)
        return bare

    def inputs(self, batch: Sequence[list[int]]) -> dict[str, torch.Tensor]:
        """Padded on the right, whatever the tokenizer prefers, so that no position shifts."""
        rows = {
            name: [
                [
                    *frame.before,
                    *(ids if name == "input_ids" else [frame.inside] * len(ids)),
                    *frame.after,
                ]
                for ids in batch
            ]
            for name, frame in self.pieces.frames.items()
            if name in self._input_names
        }
        rows["attention_mask"] = [[1] * len(ids) for ids in rows["input_ids"]]
        length = max(map(len, rows["input_ids"]))
        padding = {"input_ids": self.pieces.pad_id}
        return {
            name: torch.tensor(
                [row + [padding.get(name, 0)] * (length - len(row)) for row in values],
                device=self.model.device,
            )
            for name, values in rows.items()
        }

    @torch.inference_mode()
    def _all_states(self, inputs: dict[str, torch.Tensor]) -> Sequence[torch.Tensor]:
        output = self.model(**inputs, **self.options, output_hidden_states=True, return_dict=True)
        # The layers of a model that is spread over several GPUs give their states on their own.
        return [one.to(self.model.device) for one in self.by_layer(output.hidden_states, inputs)]

    def by_layer(
        self, hidden_states: Sequence[torch.Tensor], inputs: dict[str, Any]
    ) -> Sequence[torch.Tensor]:
        """The model's own list of hidden states, mended so that each is at its layer's number."""
        if not self._omits_embeddings:
            return hidden_states
        embed = self.model.get_input_embeddings()
        first = inputs["inputs_embeds"] if "inputs_embeds" in inputs else embed(inputs["input_ids"])
        # Such a list ends with the last block's output, before and after the final normalisation.
        return (first, *hidden_states[:-2], hidden_states[-1])

    def _find_blocks(self, probe: dict[str, torch.Tensor], states: Sequence[torch.Tensor]) -> Any:
        """The list of blocks whose inputs are the hidden states, if the model has one."""
        trial = copy.copy(self)
        for blocks in self.model.modules():
            if isinstance(blocks, torch.nn.ModuleList) and len(blocks) == self.depth > 0:
                trial.blocks = blocks
                with suppress(KeyError):  # They are never called, or are given no states.
                    if all(map(torch.equal, trial._recorded(probe, range(self.depth)), states)):
                        return blocks
        return None

    def batches(
        self, texts: Sequence[list[int]], *, in_one_row: bool = False
    ) -> Iterator[list[int]]:
        """Places in `texts`, for a pass each. A model that minds padding gets none."""
        lengths = list(map(len, texts))
        if in_one_row:  # There, padding costs nothing.
            return padded_batches(lengths, self.budget, share_of_padding=1)
        budget = min(self.budget, PIECES_PER_BATCH[self.model.device.type])
        return padded_batches(lengths, budget, 0 if self.minds_padding else SHARE_OF_PADDING)

    def states(self, batch: Sequence[list[int]], layers: Sequence[int]) -> list[torch.Tensor]:
        """For one of `batches`: by layer, (batch, length, dim), with first pieces at `offset`."""
        return self._states(self.inputs(batch), layers)

    def piece_states(
        self, batch: Sequence[list[int]], layers: Sequence[int]
    ) -> tuple[list[torch.Tensor], list[int]]:
        """For each layer, (pieces, dim); and the row of each sentence's first piece."""
        if self.needs_no_padding:
            with _TURN, unpadded.in_one_row(self.model, self.inputs(batch)) as row:
                states, sizes = self._states(row, layers), row["sentence_lengths"]
        else:
            states = self.states(batch, layers)
            sizes = [states[0].shape[1]] * len(batch)
        starts = list(accumulate(sizes[:-1], initial=self.offset))
        return [layer.flatten(0, 1) for layer in states], starts

    def _is_same_in_one_row(self, rounding: float) -> bool:
        """Whether one row gives a padded batch's states. It is only tried on the CPU."""
        model = self.model
        is_known = model.config.model_type in unpadded.FAMILIES
        is_stock = type(model).__module__.startswith("transformers.")
        if not (is_known and is_stock and model.device.type == "cpu"):
            return False
        probe = self.inputs([[5, 6, 7], [7, 6, 5], [6]])
        expected = self._all_states(probe)[-1][probe["attention_mask"].bool()]
        with unpadded.in_one_row(model, probe) as row, suppress(TypeError, RuntimeError):
            return not _differ(self._all_states(row)[-1][0], expected, rounding)
        return False

    def editing(self, layer: Any, edit: Callable[[torch.Tensor], torch.Tensor]) -> Any:
        """A context in which any pass computes all that follows a layer from `edit(its states)`.

        The states are (batch, length, dim), padded on the right. Inside OPT's blocks, for one, the
        first two axes are joined.
        """
        check_layers([layer], range(0 if self.site == "residual" else 1, self.depth + 1))
        if self.site != "residual":
            module = self._sites[layer - 1][self.site].module
            if self.site == "mlp":
                return module.register_forward_pre_hook(lambda _, args: edit(*args))
            return module.register_forward_hook(lambda _, __, output: edit(output))

        def before_block(_: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            if args:
                return (edit(args[0]), *args[1:]), kwargs
            return args, kwargs | {"hidden_states": edit(kwargs["hidden_states"])}

        def after_the_last(_: Any, __: Any, output: Any) -> None:
            output.last_hidden_state = edit(output.last_hidden_state)

        if layer < self.depth:
            return self.block(layer + 1).register_forward_pre_hook(before_block, with_kwargs=True)
        # OPT's head goes round its base model, to the decoder inside it.
        return getattr(self.model, "decoder", self.model).register_forward_hook(after_the_last)

    def block(self, number: int) -> Any:
        """The module that makes that layer from the one before it."""
        if self.blocks is None:
            raise InputError(f"The layers of {self.name} can't be replaced. Choose another model.")
        return self.blocks[number - 1]

    def _states(self, inputs: dict[str, Any], layers: Sequence[int]) -> list[torch.Tensor]:
        with _TURN:
            if self.site == "residual" and (self.blocks is None or max(layers) == self.depth):
                states = self._all_states(inputs)
                return [states[layer] for layer in layers]
            shape = (len(inputs["input_ids"]), -1, self.dim)
            return [states.reshape(shape) for states in self._recorded(inputs, layers)]

    @torch.inference_mode()
    def _recorded(self, inputs: dict[str, Any], layers: Sequence[int]) -> list[torch.Tensor]:
        """By edits that change nothing, of which the deepest ends the pass.

        Cutting the list of blocks instead would put the final LayerNorm on a middle layer.
        """
        seen = {}

        def record(layer: int, states: torch.Tensor) -> torch.Tensor:
            # XLNet's blocks have the positions on the first axis, and Falcon's add in place.
            own = states.transpose(0, 1) if self.model.config.model_type == "xlnet" else states
            seen[layer] = own.to(self.model.device, copy=self.site != "residual")
            if layer == max(layers):
                raise _DeepEnoughError
            return states

        with ExitStack() as hooks, suppress(_DeepEnoughError):
            for layer in layers:
                hooks.enter_context(self.editing(layer, partial(record, layer)))
            self.model(**inputs, **self.options)
        return [seen[layer] for layer in layers]


def _differ(states: torch.Tensor, others: torch.Tensor, noise: float = _NOISE) -> bool:
    gaps = (states.float() - others.float()).norm(dim=-1)
    return bool((gaps > noise * others.float().norm(dim=-1)).any())


def _positions(model: Any) -> int:
    """No limit for a model with relative positions, such as T5 or BLOOM."""
    limits = [getattr(model.config.get_text_config(), "max_position_embeddings", None) or 0]
    table = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    if isinstance(table, torch.nn.Embedding) and table.padding_idx is not None:
        # RoBERTa's positions start after its padding index.
        limits.append(table.num_embeddings - table.padding_idx - 1)
    return min((limit for limit in limits if limit > 0), default=sys.maxsize)
