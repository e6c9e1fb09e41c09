"""Bulk ESS and rank-normalised split R-hat (Vehtari and others, 2021), for many series at once."""

from typing import NamedTuple

import numpy as np
from numpyro.diagnostics import effective_sample_size
from scipy.special import ndtri

from jdiff.runtime.threads import map_on_threads

_VALUES_A_BLOCK = 2**17


class Diagnostics(NamedTuple):
    """Both are NaN for a quantity that never varies."""

    ess: np.ndarray
    r_hat: np.ndarray


def diagnose(draws: np.ndarray) -> Diagnostics:
    """Diagnostics of draws with shape (chain, draw, ...)."""
    chains, count, *shape = draws.shape
    if count < 4:
        return Diagnostics(np.full(shape, np.nan), np.full(shape, np.nan))
    columns, half = draws.reshape(chains, count, -1), count // 2
    total = 2 * chains * half
    # Tied draws share their mean rank, so ranks come in halves.
    scores = ndtri((np.arange(2 * total - 1) / 2 + 0.625) / (total + 0.25))
    width = max(_VALUES_A_BLOCK // total, 8)

    def block(first: int) -> np.ndarray:
        part = columns[:, :, first : first + width].transpose(2, 0, 1)
        rows = np.concatenate([part[..., :half], part[..., -half:]], 1).reshape(-1, total)
        bulk, median = _normal_scores(np.ascontiguousarray(rows), scores)
        tails, _ = _normal_scores(np.abs(rows - median), scores)
        bulk, tails = (values.reshape(-1, 2 * chains, half) for values in (bulk, tails))
        with np.errstate(invalid="ignore", divide="ignore"):
            ess = effective_sample_size(bulk.transpose(1, 2, 0))
            ess = np.where(ess <= 0, np.inf, ess).clip(max=total * np.log10(total))
            return np.stack([ess, np.fmax(_r_hat(bulk), _r_hat(tails))])

    both = np.concatenate(map_on_threads(block, range(0, columns.shape[2], width)), 1)
    return Diagnostics(*both.reshape(2, *shape))


def diagnose_batches(sums: np.ndarray, squares: np.ndarray, size: int) -> Diagnostics:
    """Diagnostics from the sums, of shape (chain, batch, time), over batches of `size` draws."""
    chains, batches, _ = sums.shape
    half = batches // 2
    means, seconds = (
        a[:, : 2 * half].reshape(2 * chains, half, -1) / size for a in (sums, squares)
    )
    count, centres = half * size, means.mean(1)
    within = (seconds.mean(1) - centres**2).mean(0) * count / max(count - 1, 1)
    overall = within * (count - 1) / count + centres.var(0, ddof=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        ess = 2 * chains * half * overall / means.var((0, 1), ddof=1)
        return Diagnostics(ess, np.sqrt(overall / within))


def _normal_scores(rows: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's normal score within its row, and each row's median."""
    size = rows.shape[1]
    order = (rows.argsort(1) + size * np.arange(len(rows))[:, None]).ravel()
    ordered = rows.ravel()[order]
    opens = np.ones(len(ordered) + 1, bool)
    opens[1:-1] = ordered[1:] != ordered[:-1]
    opens[::size] = True
    edges = np.flatnonzero(opens)
    lengths = np.diff(edges)
    result = np.empty(len(ordered))
    result[order] = np.repeat(scores[2 * (edges[:-1] % size) + lengths - 1], lengths)
    middle = ordered.reshape(rows.shape)[:, size // 2 - 1 : size // 2 + 1]
    return result.reshape(rows.shape), middle.mean(1, keepdims=True)


def _r_hat(halves: np.ndarray) -> np.ndarray:
    count = halves.shape[2]
    between = halves.mean(2).var(1, ddof=1) / halves.var(2, ddof=1).mean(1)
    return np.sqrt((count - 1) / count + between)
