"""Read a model's hidden states. What differs between families is measured, not listed."""

import inspect
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from itertools import accumulate
from threading import RLock
from typing import Any
from weakref import WeakKeyDictionary

import torch

from ppce.errors import InputError, first_line
from ppce.models import unpadded
from ppce.models.pieces import PieceTokenizer

# For models with relative positions, which report no limit: the length they were trained on.
_DEFAULT_MAX_LENGTH = 512
# A pass puts hooks and its own attention on the model, so threads must take turns. Kept apart from
# the model, which could no longer be copied.
_TURNS: "WeakKeyDictionary[Any, RLock]" = WeakKeyDictionary()


class _DeepEnoughError(Exception):
    """Ends a forward pass once the deepest layer wanted is in hand."""


class Network:
    """`depth` is the last layer's number, and `width` how many pieces fit in one input."""

    def __init__(self, name: str, model: Any, pieces: PieceTokenizer, *, max_length: int) -> None:
        self.model = model
        self._pieces = pieces
        frame = pieces.frames["input_ids"]
        self.offset = len(frame.before)
        self.width = _max_length(model, max_length) - len(frame.before) - len(frame.after)
        accepted = inspect.signature(model.forward).parameters
        self._input_names = [name for name in pieces.frames if name in accepted]
        self.options = {"use_cache": False} if "use_cache" in accepted else {}

        # Two sentences, of a length other than two, so that a swap of axes shows.
        probe = self.inputs([[5, 6, 7], [7, 6, 5]])
        try:
            states = self._all_states(probe)
        except (TypeError, ValueError, AttributeError, IndexError, RuntimeError) as error:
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
        self.causal = self._is_causal(states[-1])
        self._blocks, self._time_major = self._find_blocks(probe, states)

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
            for name, frame in self._pieces.frames.items()
            if name in self._input_names
        }
        rows["attention_mask"] = [[1] * len(ids) for ids in rows["input_ids"]]
        length = max(map(len, rows["input_ids"]))
        padding = {"input_ids": self._pieces.pad_id}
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
        return output.hidden_states

    def _is_causal(self, last_states: torch.Tensor) -> bool:
        changed = self._all_states(self.inputs([[5, 6, 4], [7, 6, 4]]))[-1]
        kept = self.offset + 2
        noticed = not torch.equal(changed[:, kept], last_states[:, kept])
        return noticed and torch.equal(changed[:, :kept], last_states[:, :kept])

    def _find_blocks(
        self, probe: dict[str, torch.Tensor], states: Sequence[torch.Tensor]
    ) -> tuple[Any, bool]:
        """The list of blocks whose inputs are the hidden states, if the model has one."""
        for blocks in self.model.modules():
            if isinstance(blocks, torch.nn.ModuleList) and len(blocks) == self.depth > 0:
                seen = self._block_inputs(blocks, probe, self.depth - 1)
                for time_major in (False, True):
                    if len(seen) == self.depth and all(
                        torch.equal(block.transpose(0, 1) if time_major else block, state)
                        for block, state in zip(seen, states, strict=False)
                    ):
                        return blocks, time_major
        return None, False

    @torch.inference_mode()
    def _block_inputs(
        self, blocks: Any, inputs: dict[str, torch.Tensor], deepest: int
    ) -> list[torch.Tensor]:
        seen: list[torch.Tensor] = []

        def record(layer: int, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
            seen.append(args[0] if args else kwargs.get("hidden_states", torch.empty(0, 0)))
            if layer == deepest:
                raise _DeepEnoughError

        with ExitStack() as hooks, suppress(_DeepEnoughError):
            for layer in range(deepest + 1):
                hook = partial(record, layer)
                hooks.enter_context(blocks[layer].register_forward_pre_hook(hook, with_kwargs=True))
            self.model(**inputs, **self.options)
        return seen

    def states(self, batch: Sequence[list[int]], layers: Sequence[int]) -> list[torch.Tensor]:
        """For each layer, (batch, length, dim), with a sentence's first piece at `offset`."""
        with self._turn():
            return self._states(self.inputs(batch), layers)

    def piece_states(
        self, batch: Sequence[list[int]], layers: Sequence[int]
    ) -> tuple[list[torch.Tensor], list[int]]:
        """For each layer, (pieces, dim); and the row of each sentence's first piece."""
        if self.needs_no_padding:
            with self._turn(), unpadded.in_one_row(self.model, self.inputs(batch)) as row:
                states, sizes = self._states(row, layers), row["sentence_lengths"]
        else:
            states = self.states(batch, layers)
            sizes = [states[0].shape[1]] * len(batch)
        starts = list(accumulate(sizes[:-1], initial=self.offset))
        return [layer.flatten(0, 1) for layer in states], starts

    @cached_property
    def needs_no_padding(self) -> bool:
        """Whether one row gives a padded batch's states. It is only tried on the CPU."""
        model = self.model
        is_known = model.config.model_type in unpadded.FAMILIES
        is_stock = type(model).__module__.startswith("transformers.")
        if not (is_known and is_stock and model.device.type == "cpu"):
            return False
        probe = self.inputs([[5, 6, 7], [7, 6, 5], [6]])
        expected = self._all_states(probe)[-1][probe["attention_mask"].bool()].float()
        with unpadded.in_one_row(model, probe) as row, suppress(TypeError, RuntimeError):
            found = self._all_states(row)[-1][0].float()
            return bool((found - expected).norm() < 1e-4 * expected.norm())
        return False

    def _turn(self) -> "RLock":
        return _TURNS.setdefault(self.model, RLock())

    def _states(self, inputs: dict[str, Any], layers: Sequence[int]) -> list[torch.Tensor]:
        if self._blocks is None or max(layers) == self.depth:
            states = self._all_states(inputs)
        else:
            # Cutting the list of blocks instead would put the final LayerNorm on a middle layer.
            states = self._block_inputs(self._blocks, inputs, max(layers))
            if self._time_major:
                states = [state.transpose(0, 1) for state in states]
        return [states[layer] for layer in layers]


def _max_length(model: Any, tokenizer_limit: int) -> int:
    limits = [tokenizer_limit, getattr(model.config, "max_position_embeddings", None) or 0]
    table = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    if isinstance(table, torch.nn.Embedding) and table.padding_idx is not None:
        # RoBERTa's positions start after its padding index.
        limits.append(table.num_embeddings - table.padding_idx - 1)
    return min((limit for limit in limits if 0 < limit < 10**8), default=_DEFAULT_MAX_LENGTH)
