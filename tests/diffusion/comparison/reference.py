"""`compare` by dense covariance matrices and fixed, fine quadrature."""

import numpy as np
from numpy.polynomial.legendre import leggauss
from scipy.special import gammaln, logsumexp

BLEMISHES = {"none": 0.5, "momentum": 0.2, "volatility": 0.05, "noise": 0.2, "both": 0.05}
FAR_WIDTHS = (3, 10, 30, 300)


def covariance(t, alpha, blemish, position, width):
    """Of the values less the first, at σ = 1. With `width` None the first deviation is known."""
    n, steps, mean_step = t.size - 1, np.diff(t), t[-1] / (t.size - 1)
    variance = -np.expm1(-2 * alpha * steps) / (2 * alpha) if alpha else steps
    shocks, spread, noise = np.eye(n), 1.0, np.zeros(n + 1)
    if blemish == "momentum":
        phi, rho = 0.1 + 0.8 * position, np.exp(-alpha * mean_step)
        shocks = (1 - phi) / (1 + phi) * phi ** np.abs(np.subtract.outer(range(n), range(n)))
        spread = (1 - phi) / (1 + phi) * (1 + phi * rho) / (1 - phi * rho)
    if blemish == "noise":
        noise += 0.05 * 400**position * mean_step
    if blemish == "volatility":
        spell, at = 0.03 * 100**position * n, np.append(range(n), n / (1 + 2 * alpha * t[-1]))
        sizes = np.exp(5 / (1 + at / spell) ** 2 - 5 / (1 + n / 2 / spell) ** 2)
        shocks, spread = np.diag(sizes[:-1]), sizes[-1]
    if blemish == "both":
        change = -6 * position
        sizes = np.exp(change * ((np.arange(n) + 0.5) / n - 0.5))
        shocks, spread = np.diag(sizes), np.exp(-change / 2)
        noise += 2 * mean_step * np.append(sizes, sizes[-1])
    reach = np.tril(np.exp(-alpha * np.abs(np.subtract.outer(t[1:], t[1:])))) * np.sqrt(variance)
    matrix, left = reach @ shocks @ reach.T + np.diag(noise[1:]), np.exp(-alpha * t[1:])
    if width is None:
        return matrix + noise[0] * np.outer(left, left)
    start = width**2 * spread / (2 * alpha) if alpha else 0
    return matrix + noise[0] + start * np.outer(1 - left, 1 - left)


def log_marginal(y, matrix, t=None, sigma=None, b=1.0):
    """log ∫ N(y; θt, σ²·matrix)^b, over a flat θ if `t` is given and over dσ/σ unless σ is."""
    solved = np.linalg.solve(matrix, y)
    squares, degrees, log = y @ solved, b * y.size, -0.5 * b * np.linalg.slogdet(matrix)[1]
    if t is not None:
        information = t @ np.linalg.solve(matrix, t)
        squares, degrees = squares - (t @ solved) ** 2 / information, degrees - 1
        log -= 0.5 * np.log(b * information)
    if sigma is not None:
        return log - degrees / 2 * np.log(2 * np.pi * sigma**2) - b * squares / (2 * sigma**2)
    return log + gammaln(degrees / 2) - np.log(2) - degrees / 2 * np.log(np.pi * b * squares)


def unit_rule(size):
    points, weights = leggauss(size)
    return list(zip((1 + points) / 2, weights / 2, strict=True))


def log_factors(values, times, plain, level=None, rates=24, within=None):
    """The intrinsic method's factors for drift, mean_reverting and stationary.

    `within` is a range of half-lives that is known to hold all of the posterior.
    """
    t, y = times - times[0], values[1:] - values[0]
    shortest, mean_step = np.median(np.diff(t)) / 4, t[-1] / y.size
    starts = [(None if level is not None else 1, t[-1], 1.0)]
    if not plain and level is None:
        starts = [(1, t[-1], 0.75), *((w, t[-1] / 5, 0.25 / 4) for w in FAR_WIDTHS)]
    walks, reverting = [], []
    for blemish, weight in ({"none": 1.0} if plain else BLEMISHES).items():
        for position, share in unit_rule(1 if blemish == "none" else 10):
            matrix = covariance(t, 0.0, blemish, position, 1)
            trained = matrix + 2 / mean_step * np.outer(t[1:], t[1:])
            logs = log_marginal(y, matrix), log_marginal(y, matrix, t[1:]), log_marginal(y, trained)
            walks.append(np.log(weight * share) + np.array(logs))
            for width, longest, chance in starts:
                low, high = within or (shortest, longest)
                chance *= np.log(high / low) / np.log(longest / shortest)
                for place, part in unit_rule(rates):
                    alpha = np.log(2) / (low * (high / low) ** place)
                    matrix = covariance(t, alpha, blemish, position, width)
                    z = y if level is None else y - (values[0] - level) * np.expm1(-alpha * t[1:])
                    logs = log_marginal(z, matrix), log_marginal(z, matrix, t[1:])
                    reverting.append(np.log(weight * share * chance * part) + np.array(logs))
    brownian, flat, trained = logsumexp(walks, axis=0)
    stationary, around_line = logsumexp(reverting, axis=0)
    return trained - brownian, trained - brownian + around_line - flat, stationary - brownian
