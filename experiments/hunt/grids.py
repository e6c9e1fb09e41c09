"""The cases' posteriors on dense grids, with NumPy and SciPy alone."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import interpolate, optimize, special, stats

from experiments.hunt.cases import Case, log_cdf


class Answer(NamedTuple):
    """The moments are those of each probability, then of the coefficients or the level's sd."""

    log_evidence: float
    mean: np.ndarray
    sd: np.ndarray

    def distance(self, other: "Answer") -> tuple[float, float]:
        """The gap in the log evidence, and the largest between means, in posterior sds."""
        gaps = np.abs(other.mean - self.mean) / self.sd
        return abs(other.log_evidence - self.log_evidence), gaps.max()


def solve(case: Case) -> Answer | None:
    """None if two grids of different fineness disagree."""
    with np.errstate(all="ignore"):
        if case.x is None:
            coarse, fine = _level(case, 200), _level(case, 300)
        else:
            modes = _modes(case)
            coarse, fine = _regression(case, modes, 100), _regression(case, modes, 161)
        # A probability near 0 or 1 can have an sd that a change too small for any data exceeds.
        fine.sd[: len(case.y)].clip(0.1 / case.trials.sum(), out=fine.sd[: len(case.y)])
        evidence, means = fine.distance(coarse)
    return fine if evidence < 0.05 and means < 0.05 else None


def _log_likelihood(case: Case, predictor: np.ndarray) -> np.ndarray:
    """The last axis is time."""
    failures = case.trials - case.y
    choices = -np.log1p(case.trials) - special.betaln(case.y + 1, failures + 1)
    return choices + case.y * log_cdf(predictor, case.nu) + failures * log_cdf(-predictor, case.nu)


def _own_fits(case: Case, y: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The predictor that a share stands for, and its standard error."""
    law, share = stats.norm if case.nu is None else stats.t(case.nu), (y + 0.5) / (trials + 1)
    return law.ppf(share), np.sqrt(share * (1 - share) / trials) / law.pdf(law.ppf(share))


def _answer(log_masses: np.ndarray, first: np.ndarray, second: np.ndarray) -> Answer:
    weights = special.softmax(log_masses)
    mean = weights @ first
    variance = weights @ ((first - mean) ** 2 + np.maximum(second - first**2, 0))
    return Answer(special.logsumexp(log_masses), mean, np.sqrt(variance))


def _log_joint(case: Case, coefficients: np.ndarray) -> np.ndarray:
    predictor = coefficients[..., :1] + coefficients[..., 1:] * case.x
    prior = -0.5 * (coefficients / case.prior_sd) ** 2 - np.log(np.sqrt(2 * np.pi) * case.prior_sd)
    return _log_likelihood(case, predictor).sum(-1) + prior.sum(-1)


def _modes(case: Case) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each peak and a root of its covariance, from the lines through pairs of observations."""
    own, _ = _own_fits(case, case.y, case.trials)
    first, second = np.array(list(itertools.combinations(range(len(own)), 2))).T
    slopes = (own[first] - own[second]) / (case.x[first] - case.x[second])
    lines = np.column_stack([own[first] - slopes * case.x[first], slopes])
    lines = lines[np.argsort(slopes)]
    starts = [part[np.argmax(_log_joint(case, part))] for part in np.array_split(lines, 8)]
    starts += [lines[np.argmax(_log_joint(case, lines))], *([np.median(own), s] for s in (0, 1e-3))]
    options = {"xatol": 1e-8, "fatol": 1e-3, "maxfev": 400}
    peaks = [
        optimize.minimize(lambda b: -_log_joint(case, b), b, method="Nelder-Mead", options=options)
        for b in starts
    ]
    modes: list[tuple[np.ndarray, np.ndarray]] = []
    for peak in sorted(peaks, key=lambda peak: peak.fun):
        known = any(np.hypot(*np.linalg.solve(root, peak.x - at)) < 2 for at, root in modes)
        if not known and peak.fun < min(each.fun for each in peaks) + 30:
            modes.append((peak.x, _root_at(case, peak.x)))
    # A wild covariate puts a thin wall near a slope of 0, which needs a grid of its own.
    (intercept, _), root = modes[0]
    wall = np.array([[0, np.hypot(*root[0])], [1 / np.abs(case.x).max(), 0]])
    return [*modes, (np.array([intercept, 0]), wall)]


def _root_at(case: Case, peak: np.ndarray) -> np.ndarray:
    design = np.column_stack([np.ones(len(case.x)), case.x])
    step = 1e-3 * (1 + np.abs(design @ peak))
    low, mid, high = _log_likelihood(case, design @ peak + step * np.array([[-1], [0], [1]]))
    curvature = np.abs(low - 2 * mid + high) / step**2
    precision = (design.T * curvature) @ design + np.diag(case.prior_sd**-2.0)
    # The slope follows the first axis, along which a wild covariate puts a wall.
    return np.linalg.cholesky(np.linalg.inv(precision)[::-1, ::-1])[::-1]


def _regression(case: Case, modes: list, size: int) -> Answer:
    """A grid around each peak that widens outwards. Each point is shared among the grids."""

    def log_closeness(points: np.ndarray, peak: np.ndarray, root: np.ndarray) -> np.ndarray:
        squares = np.sum(np.linalg.solve(root, (points - peak).T) ** 2, 0)
        return -2 * np.log1p(squares) - np.linalg.slogdet(root)[1]

    points, logs = [], []
    for number, (peak, root) in enumerate(modes):
        reach = np.arcsinh(np.abs(np.linalg.inv(root)) @ (6 * case.prior_sd + np.abs(peak)))
        axes = np.stack(np.meshgrid(*np.linspace(-reach, reach, size).T), -1).reshape(-1, 2)
        points.append(peak + np.sinh(axes) @ root.T)
        area = np.log(np.cosh(axes) * 2 * reach / (size - 1)).sum(1) + np.linalg.slogdet(root)[1]
        shares = special.log_softmax([log_closeness(points[-1], *mode) for mode in modes], 0)
        logs.append(_log_joint(case, points[-1]) + area + shares[number])
    logs, points = np.concatenate(logs), np.concatenate(points)
    points, logs = points[logs > logs.max() - 30], logs[logs > logs.max() - 30]
    values = np.hstack([np.exp(log_cdf(points[:, :1] + points[:, 1:] * case.x, case.nu)), points])
    return _answer(logs, values, values**2)


def _log_sd_prior(case: Case, log_sd: np.ndarray) -> np.ndarray:
    if np.ndim(case.sd_prior) == 0:
        return stats.halfnorm.logpdf(np.exp(log_sd), scale=case.sd_prior) + log_sd
    weights, medians, spreads = case.sd_prior
    return special.logsumexp(
        stats.norm.logpdf(log_sd[:, None], np.log(medians), spreads), 1, weights
    )


def _states(case: Case, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes that crowd around each day's own share and the overall one, and their widths."""
    counts = (np.append(each, each.sum()) for each in (case.y, case.trials))
    centres, errors = _own_fits(case, *counts)
    shares = np.append(np.ones(len(case.y)), 4)
    # Heavy tails, or no outcome but all and none, leave the states free to go as far as the prior.
    extreme = case.nu is not None or np.all((case.y == 0) | (case.y == case.trials))
    reach = 8 * case.prior_sd[0] + (100 if extreme else 10) * (1 + np.abs(centres).max())
    reach += 30 * extreme * np.max(case.sd_prior)
    fine = np.sort(np.ravel(centres + errors * np.sinh(np.linspace(-25, 25, 601))[:, None]))
    fine = np.r_[-reach, fine[np.abs(fine) < reach], reach]
    place = np.arcsinh((fine[:, None] - centres) / errors) @ shares
    nodes = np.interp(np.linspace(place[0], place[-1], size), place, fine)
    return nodes, 1 / (1 / np.hypot(nodes[:, None] - centres, errors) @ shares)


def _level(case: Case, size: int) -> Answer:
    """Forward and backward recursions at each sd, interpolated between those."""
    fine = np.arange(-22, 12, 0.01)
    likely = fine[_log_sd_prior(case, fine) > -150]
    # Below the first of these, the level is as good as constant.
    low = min(max(likely[0], -0.5 * np.log(case.trials.max()) - 6), likely[-1] - 2)
    log_sds = np.linspace(low, likely[-1], int((likely[-1] - low) * size / 90) + 4)
    nodes, widths = _states(case, size)
    logs = _log_likelihood(case, nodes[:, None]).T
    likelihood, success = np.exp(logs - logs.max(1, keepdims=True)), np.exp(log_cdf(nodes, case.nu))
    start = special.softmax(np.log(widths) - 0.5 * (nodes / case.prior_sd) ** 2)
    squares, rows = -0.5 * (nodes[:, None] - nodes) ** 2, []
    step = np.gradient(nodes)[size // 2] / widths[size // 2]
    for sd in np.exp(log_sds):
        move = np.exp(np.maximum(squares / sd**2, -700)) * (squares > -700 * sd**2) * widths
        move /= np.maximum(
            move.sum(1, keepdims=True), np.sqrt(2 * np.pi) * sd / step * (sd > nodes[-1] / 8)
        )
        forward, total, ahead, future = [], logs.max(1).sum(), start, np.ones(size)
        for row in likelihood:
            total += np.log(ahead @ row)
            forward.append(ahead * row / (ahead @ row))
            ahead = forward[-1] @ move
        for time in reversed(range(len(forward))):
            forward[time], future = forward[time] * future, move @ (future * likelihood[time])
            forward[time], future = forward[time] / forward[time].sum(), future / future.max()
        mean = np.array(forward) @ success
        rows.append([total, *mean, *np.sum(forward * (success - mean[:, None]) ** 2, 1)])
    rows = np.array(rows)
    usable = np.isfinite(rows).all(1)
    if usable.sum() < 4:
        return Answer(np.nan, *np.full((2, len(case.y) + 1), np.nan))
    log_sds, rows = log_sds[usable], rows[usable]
    fine = fine[(fine <= log_sds[-1]) & (usable[0] | (fine >= log_sds[0]))]
    at = np.maximum(fine, log_sds[0])
    totals = interpolate.CubicSpline(log_sds, rows[:, 0])(at)
    means, variances = np.split(interpolate.PchipInterpolator(log_sds, rows[:, 1:])(at), 2, 1)
    log_masses = totals + _log_sd_prior(case, fine) + np.log(0.01)
    if log_masses[[0, -1]].max() > log_masses.max() - 7:
        log_masses += np.nan
    first = np.column_stack([means, np.exp(fine)])
    return _answer(log_masses, first, first**2 + np.pad(variances, ((0, 0), (0, 1))))
