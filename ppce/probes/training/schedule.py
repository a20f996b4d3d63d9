"""How a training runs. Apart from the loop, so that a cached result needs no torch."""

from dataclasses import dataclass

# The weight, its gradient, its best value and AMSGrad's three moments, in float32.
BYTES_PER_WEIGHT = 24


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """How long and how fast a probe is trained, by Adam. Its best check on dev is kept.

    Attributes:
        epochs: The most passes over the training rows.
        batch_size: The rows in one step.
        learning_rate: Adam's, at the start.
        amsgrad: Whether to use that variant of Adam.
        clip: The largest norm of a gradient.
        check_every: Dev is scored after each epoch, and every so many steps within one.
        patience: Training ends after so many checks without gain.
        decay: Multiplies the learning rate after every `decay_patience` checks without gain.
        min_learning_rate: Training ends once the rate has decayed below it.

    Example:
        >>> Schedule(epochs=10, batch_size=32, learning_rate=0.001, patience=3)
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
