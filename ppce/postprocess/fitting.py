"""Fit a chain of steps from the moments of its input."""

import warnings

import numpy as np

from ppce.postprocess.methods import Step, needs_covariance, no_labels
from ppce.postprocess.moments import EIGENVALUE_FLOOR, Moments
from ppce.postprocess.stages import Affine, Stage, UnitLength
from ppce.support.errors import InputError

# From so many rows for each component on, a covariance is taken as it was measured.
_ROWS_PER_COMPONENT = 10
_LEAST_CORRELATION = 1e-6  # With a label. Anything less is rounding.


def fit_chain(
    steps: list[Step],
    moments: Moments,
    *,
    dtype: np.dtype,
    rows: np.ndarray | None = None,
    concept: np.ndarray | None = None,
) -> list[Stage]:
    """Fit each step to the output of the one before. `dtype` is what the data were stored in.

    A chain for which `needs_rows` holds must be given `rows`, the data behind `moments`, and
    leace their labels as a `concept`, (n, k).
    """
    # `noise` is the spread that rounding alone gives each column. It travels with the chain,
    # because after centring a constant column no longer shows how large it was.
    resolution = max(2 * float(np.finfo(dtype).eps), 1e-13)
    noise = resolution * np.abs(moments.mean)
    stages: list[Stage] = []
    for index, step in enumerate(steps):
        if step.name != "leace":
            stage = _fit_step(step, moments, noise)
        elif rows is None or concept is None:
            raise no_labels()
        else:
            stage = _least_squares_erasure(rows, concept, moments, noise)
        stages.append(stage)
        remaining = steps[index + 1 :]
        if not remaining:
            break
        if rows is not None:
            rows = stage(np.asarray(rows, dtype=np.float64))
            after = Moments.of(rows, covariance=needs_covariance(remaining))
        elif isinstance(stage, Affine):
            after = stage.moments_after(moments)
        else:
            raise ValueError("Steps after ulen need the rows themselves.")
        noise = _noise_after(stage, noise, moments, resolution * np.abs(after.mean))
        moments = after
    return stages


def _noise_after(
    stage: Stage, noise: np.ndarray, before: Moments, fresh_noise: np.ndarray
) -> np.ndarray:
    if isinstance(stage, UnitLength):
        typical_length = np.sqrt(np.sum(before.variance + before.mean**2))
        return fresh_noise + noise / (typical_length or 1)
    if stage.mixes_columns:
        # A variance left by subtraction is good to 1e-16, so its root is good to about 1e-8;
        # and an eigenvector leaks a little of the largest column into every other.
        spread = np.sqrt(before.variance)
        noise = noise + 5e-8 * spread + 1e-13 * spread.max()
        if not stage.scale.any():
            # pca and whiten subtract nothing, and have dropped the noisy directions already.
            widest = np.sqrt(stage.moments_after(before).variance.max())
            return np.full_like(stage.offset, 1e-7 * widest)
    return stage.error_after(noise)


def _fit_step(step: Step, moments: Moments, noise: np.ndarray) -> Stage:
    match step.name:
        case "ulen":
            return UnitLength()
        case "center":
            return Affine.per_column(moments.mean, np.ones_like(moments.mean))
        case "zscore":
            return Affine.per_column(moments.mean, _inverse(np.sqrt(moments.variance), noise))
        case "minmax":
            span = moments.maximum - moments.minimum
            return Affine.per_column(moments.minimum, _inverse(span, noise))
        case "whiten" | "pca":
            return _principal_components(step, moments, noise)
    return _all_but_the_top(step, moments, noise)


def _inverse(spread: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """1 / spread, but 0 for a constant column, whose rounding errors would get variance 1."""
    return np.divide(1, spread, out=np.zeros_like(spread), where=spread > noise)


def _real_directions(moments: Moments, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues and eigenvectors that stand clear of rounding error."""
    values, vectors = moments.spectrum
    real = values > np.maximum(EIGENVALUE_FLOOR * values.max(initial=0), noise**2 @ vectors**2)
    return values[real], vectors[:, real]


def _repeats_itself(step: Step, moments: Moments, rank: int, needed: int) -> bool:
    """Whether there are vectors enough for a step, but too few different ones. If so, it warns.

    That is no mistake of the user's, and must not end a search over all layers.
    """
    if is_so := needed < min(moments.count, len(moments.mean)):
        warnings.warn(
            f"{step} finds only {rank} directions in some layer, and gives zeros for the rest. "
            "That is usual at layer 0 if every text is read at the same token.",
            stacklevel=2,
        )
    return is_so


def _shrinkage(moments: Moments, noise: np.ndarray, components: int) -> tuple[float, float]:
    """(s, s v), for whiten to use the covariance (1 - s) C + s v I in place of the measured C.

    Few rows underestimate the weakest directions, whose noise whitening would then magnify in
    every other vector. v is the median neuron's variance, as a few loud neurons rule the mean.
    """
    share = max(0, components - moments.count / _ROWS_PER_COMPONENT) / (components + moments.count)
    varying = moments.variance[moments.variance > noise**2]
    return share, share * float(np.median(varying)) if len(varying) else 0


def _principal_components(step: Step, moments: Moments, noise: np.ndarray) -> Affine:
    # LayerNorm leaves a direction with no variance, which must not be divided by.
    values, vectors = _real_directions(moments, noise)
    power = step.strength / 2 if step.name == "whiten" else 0
    share, floor = _shrinkage(moments, noise, step.components or len(vectors))
    factors = ((1 - share) * values + floor) ** -power
    if not (k := step.components):  # Rotated back, so that each column is still its neuron.
        unseen = floor**-power if floor else 0  # The factor of the directions with no variance.
        left, right, mean = vectors * (factors - unseen), vectors.T, moments.mean
        return Affine(np.full_like(mean, unseen), left, right, -mean * unseen - mean @ left @ right)
    if k > len(values) and not _repeats_itself(step, moments, len(values), k):
        raise InputError(
            f"{step} can't keep {k} components of data of rank {len(values)} ({moments.count:,} "
            f"vectors of {len(vectors):,} dimensions). Fit on more vectors, or keep fewer."
        )
    # An eigenvector's sign is arbitrary. As in scikit-learn, its largest entry is made positive.
    kept = (vectors * factors)[:, :k]
    kept = kept * np.sign(kept[np.abs(kept).argmax(axis=0), range(kept.shape[1])])
    kept = np.pad(kept, [(0, 0), (0, k - kept.shape[1])])
    return Affine(np.empty(0), kept, np.eye(k), -moments.mean @ kept)


def _all_but_the_top(step: Step, moments: Moments, noise: np.ndarray) -> Affine:
    mean = moments.mean
    k = step.removes(len(mean))
    _, vectors = _real_directions(moments, noise)
    rank = vectors.shape[1]
    if k > rank and _repeats_itself(step, moments, rank, k):
        return Affine.per_column(mean, np.zeros_like(mean))
    if k > rank:
        raise InputError(
            f"{step.name} can't remove {k} components from data of rank {rank}. "
            f"Fit on more vectors, or lower k, as in {step.name}:1."
        )
    top = vectors[:, :k].copy()  # A view would keep all the others in memory.
    # The printed Algorithm 1 projects the uncentred vector, which leaves a constant offset.
    offset = -mean if step.name == "abtt-literal" else mean @ top @ top.T - mean
    return Affine(np.ones_like(mean), -top, top.T, offset)


def _least_squares_erasure(
    rows: np.ndarray, concept: np.ndarray, moments: Moments, noise: np.ndarray
) -> Affine:
    """LEACE (Belrose et al., 2023): whiten, project the labels' directions out, and unwhiten."""
    # The directions are found after z-score, or a very quiet neuron would keep what it knows.
    spread = np.sqrt(moments.variance)
    scaling = Affine.per_column(moments.mean, _inverse(spread, noise))
    values, vectors = _real_directions(scaling.moments_after(moments), noise * scaling.scale)
    whiten = scaling.scale[:, None] * vectors / np.sqrt(values)
    unwhiten = spread[:, None] * vectors * np.sqrt(values)
    labels = (concept - concept.mean(axis=0)) / concept.std(axis=0)
    parts = (slice(start, start + 4096) for start in range(0, len(rows), 4096))
    covariance = sum((rows[part] - moments.mean).T @ labels[part] for part in parts) / len(rows)
    directions, correlations, _ = np.linalg.svd(whiten.T @ covariance, full_matrices=False)
    erased = directions[:, correlations > _LEAST_CORRELATION]
    left, right = whiten @ erased, (unwhiten @ erased).T
    return Affine(np.ones_like(moments.mean), -left, right, moments.mean @ left @ right)
