"""Fit a chain of steps from the moments of its input."""

from collections.abc import Callable, Iterable

import numpy as np

from ppce.postprocess.methods import Step, needs_covariance, no_labels
from ppce.postprocess.moments import EIGENVALUE_FLOOR, Moments
from ppce.postprocess.stages import ROW_BY_ROW, Affine, Stage, through
from ppce.support.errors import InputError

# From so many rows for each component on, a covariance is taken as it was measured.
_ROWS_PER_COMPONENT = 10
_LEAST_CORRELATION = 1e-6  # With a label. Anything less is rounding.


def fit_chain(
    steps: list[Step],
    moments: Moments,
    dtype: np.dtype,
    blocks: Callable[[], Iterable[np.ndarray]] | None = None,
    concept: np.ndarray | None = None,
) -> list[Stage]:
    """Fit each step to the output of the one before. `dtype` is what the data were stored in.

    Most chains need only the `moments`. The others read the rows again, which `blocks()` gives.
    leace also needs the rows' labels as a `concept`, (n, k).
    """
    stages: list[Stage] = []

    def rows_so_far() -> Iterable[np.ndarray]:
        if blocks is None:
            raise InputError("This method needs all its rows at once. Call fit on all of them.")
        return (through(stages, block) for block in blocks())

    # `noise` is the spread that rounding alone gives each column. It travels with the chain,
    # because after centring a constant column no longer shows how large it was.
    resolution = max(2 * float(np.finfo(dtype).eps), 1e-13)
    noise = resolution * np.abs(moments.mean)
    for index, step in enumerate(steps):
        if step.name == "leace":
            stages.append(_least_squares_erasure(rows_so_far(), concept, moments, noise))
        else:
            stages.append(_fit_step(step, moments, noise))
        stage, remaining = stages[-1], steps[index + 1 :]
        if not remaining:
            break
        # Moments tell nothing of the output of ulen, nor of the range of columns that are mixed.
        if isinstance(stage, Affine) and not (stage.mixes_columns and Step("minmax") in remaining):
            after = stage.moments_after(moments)
        else:
            after = Moments.of_blocks(rows_so_far(), covariance=needs_covariance(remaining))
        noise, moments = _noise_after(stage, noise, moments, after, resolution), after
    return stages


def _noise_after(
    stage: Stage, noise: np.ndarray, before: Moments, after: Moments, resolution: float
) -> np.ndarray:
    if not isinstance(stage, Affine):
        typical_length = np.sqrt(np.sum(before.variance + before.mean**2))
        return resolution * np.abs(after.mean) + noise / (typical_length or 1)
    if not stage.mixes_columns:
        return stage.error_after(noise)
    if not stage.scale.any():
        # pca and whiten subtract nothing, and have dropped the noisy directions already.
        return np.full_like(stage.offset, 1e-7 * np.sqrt(after.variance.max()))
    # A variance left by subtraction is good to 1e-16, so its root is good to about 1e-8;
    # and an eigenvector leaks a little of the largest column into every other.
    spread = np.sqrt(before.variance)
    return stage.error_after(noise + 5e-8 * spread + 1e-13 * spread.max())


def _fit_step(step: Step, moments: Moments, noise: np.ndarray) -> Stage:
    match step.name:
        case name if name in ROW_BY_ROW:
            return ROW_BY_ROW[name]
        case "center":
            return Affine.per_column(moments.mean, np.ones_like(moments.mean))
        case "zscore":
            return Affine.per_column(moments.mean, _inverse(np.sqrt(moments.variance), noise))
        case "minmax":
            span = moments.maximum - moments.minimum
            return Affine.per_column(moments.minimum, _inverse(span, noise))
    values, vectors = _real_directions(moments, noise)
    wanted = step.components or step.removes(len(vectors))
    # Rows that are many enough but repeat themselves, as at layer 0 if every text is read at the
    # same token, are no mistake. Like a constant neuron, the directions that they lack become 0.
    if wanted > len(values) and wanted >= min(moments.count, len(vectors)):
        raise InputError(
            f"{step} needs {wanted} components of data of rank {len(values)} ({moments.count:,} "
            f"vectors of {len(vectors):,} dimensions). Fit on more vectors, or ask for fewer "
            f"components, as in {step.name}:1."
        )
    if step.name in ("whiten", "pca"):
        return _principal_components(step, values, vectors, moments, noise)
    return _all_but_the_top(step, vectors, moments.mean)


def _inverse(spread: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """1 / spread, but 0 for a constant column, whose rounding errors would get variance 1."""
    return np.divide(1, spread, out=np.zeros_like(spread), where=spread > noise)


def _real_directions(moments: Moments, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues and eigenvectors that stand clear of rounding error.

    LayerNorm leaves a direction with no variance, which must not be divided by.
    """
    values, vectors = moments.spectrum
    real = values > np.maximum(EIGENVALUE_FLOOR * values.max(initial=0), noise**2 @ vectors**2)
    return values[real], vectors[:, real]


def _shrinkage(moments: Moments, noise: np.ndarray, components: int) -> tuple[float, float]:
    """(s, s v), for whiten to use the covariance (1 - s) C + s v I in place of the measured C.

    Few rows underestimate the weakest directions, whose noise whitening would then magnify in
    every other vector. v is the median neuron's variance, as a few loud neurons rule the mean.
    """
    share = max(0, components - moments.count / _ROWS_PER_COMPONENT) / (components + moments.count)
    varying = moments.variance[moments.variance > noise**2]
    return share, share * float(np.median(varying)) if len(varying) else 0


def with_fixed_signs(columns: np.ndarray) -> np.ndarray:
    """An eigenvector's sign is arbitrary. As in scikit-learn, make its largest entry positive."""
    return columns * np.sign(columns[np.abs(columns).argmax(axis=0), range(columns.shape[1])])


def _principal_components(
    step: Step, values: np.ndarray, vectors: np.ndarray, moments: Moments, noise: np.ndarray
) -> Affine:
    power = step.strength / 2 if step.name == "whiten" else 0
    share, floor = _shrinkage(moments, noise, step.components or len(vectors))
    factors = ((1 - share) * values + floor) ** -power
    if not (k := step.components):  # Rotated back, so that each column is still its neuron.
        unseen = floor**-power if floor else 0  # The factor of the directions with no variance.
        left, right, mean = vectors * (factors - unseen), vectors.T, moments.mean
        return Affine(np.full_like(mean, unseen), left, right, -mean * unseen - mean @ left @ right)
    kept = with_fixed_signs((vectors * factors)[:, :k])
    kept = np.pad(kept, [(0, 0), (0, k - kept.shape[1])])
    return Affine(np.empty(0), kept, np.eye(k), -moments.mean @ kept)


def _all_but_the_top(step: Step, vectors: np.ndarray, mean: np.ndarray) -> Affine:
    k = step.removes(len(mean))
    if k > vectors.shape[1] or k == len(mean):  # Nothing would be left but rounding error.
        return Affine.per_column(mean, np.zeros_like(mean))
    top = vectors[:, :k].copy()  # A view would keep all the others in memory.
    # The printed Algorithm 1 projects the uncentred vector, which leaves a constant offset.
    offset = -mean if step.name == "abtt-literal" else mean @ top @ top.T - mean
    return Affine(np.ones_like(mean), -top, top.T, offset)


def _least_squares_erasure(
    blocks: Iterable[np.ndarray], concept: np.ndarray | None, moments: Moments, noise: np.ndarray
) -> Affine:
    """LEACE (Belrose et al., 2023): whiten, project the labels' directions out, and unwhiten."""
    if concept is None:
        raise no_labels()
    # The directions are found after z-score, or a very quiet neuron would keep what it knows.
    spread = np.sqrt(moments.variance)
    scaling = Affine.per_column(moments.mean, _inverse(spread, noise))
    values, vectors = _real_directions(scaling.moments_after(moments), noise * scaling.scale)
    whiten = scaling.scale[:, None] * vectors / np.sqrt(values)
    unwhiten = spread[:, None] * vectors * np.sqrt(values)
    labels = (concept - concept.mean(axis=0)) / concept.std(axis=0)
    rows = np.concatenate(list(blocks))
    parts = (slice(start, start + 4096) for start in range(0, len(rows), 4096))
    covariance = sum((rows[part] - moments.mean).T @ labels[part] for part in parts) / len(rows)
    directions, correlations, _ = np.linalg.svd(whiten.T @ covariance, full_matrices=False)
    erased = directions[:, correlations > _LEAST_CORRELATION]
    left, right = whiten @ erased, (unwhiten @ erased).T
    return Affine(np.ones_like(moments.mean), -left, right, moments.mean @ left @ right)
