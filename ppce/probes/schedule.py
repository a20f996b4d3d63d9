"""How a training runs. Apart from the loop, so that a cached result needs no torch."""

from dataclasses import dataclass

# The weight, its gradient, its best value and AMSGrad's three moments, in float32.
BYTES_PER_WEIGHT = 24


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """The dev set is scored after each epoch, and every `check_every` steps within one.

    The learning rate is multiplied by `decay` after `decay_patience` checks without gain.
    Training ends after `patience` such checks, below `min_learning_rate`, or after `epochs`.
    """

    epochs: int
    batch_size: int
    learning_rate: float
    amsgrad: bool = False
    clip: float | None = None
    check_every: int | None = None
    patience: int | None = None
    decay: float = 1.0
    decay_patience: int = 2
    min_learning_rate: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Capacity:
    """Of a probe with `hidden_layers` of ReLUs. Dropout is on the input too."""

    hidden_layers: int = 0
    width: int = 1000
    dropout: float = 0.0
    weight_decay: float = 0.0
