"""`compare` by dense covariance matrices and fixed, fine quadrature, from the manual's tables."""

import numpy as np
from numpy.polynomial.legendre import leggauss
from scipy.linalg import solve_discrete_lyapunov, toeplitz
from scipy.special import gammaln, logsumexp

SHIFT, SLOPE, FAR = (3, 10, 100, 1e4), (0.002, 0.04, 0.3, 10), (3, 10, 30, 300)


def autocovariance(first, second, size):
    """Of c_k = first·c_{k−1} + second·c_{k−2} + a unit shock."""
    start = solve_discrete_lyapunov(np.array([[first, second], [1, 0]]), np.diag([1.0, 0]))
    found = list(start[0])
    while len(found) < size:
        found.append(first * found[-1] + second * found[-2])
    return toeplitz(found)


def covariance(t, alpha=0.0, momentum=0.0, noise=0.0, damping=0.0, frequency=0.0, **more):
    """Of all the values at σ = 1. Times start at 0, and a walk starts with the variance 1."""
    n, steps = t.size - 1, np.diff(t)

    def variance(step):
        return -np.expm1(-2 * alpha * step) / (2 * alpha) if alpha else step

    def size(share):
        return (1 + 1.5 / (1 + (more.get("calming", 0) * share) ** 3)) ** 2

    unit = np.mean(size((np.arange(16) + 0.5) / 16) ** -2.0) ** 0.5
    sds = np.append(1, np.sqrt(variance(steps)) * size(np.arange(n) / n) * unit)
    # The first deviation, then the shocks.
    inputs = np.eye(n + 1)
    if momentum:
        inputs = (1 - momentum) ** 2 * autocovariance(momentum, 0, n + 1)
    if alpha:
        both = np.exp(-alpha) * momentum
        inputs[0, 1:] = inputs[1:, 0] = inputs[0, 1:] * np.sqrt(variance(1.0)) / (1 - both)
        inputs[0, 0] *= (1 + both) / (1 - both) / (2 * alpha)
        sds[0] = size(1 / (1 + 2 * alpha * n)) * unit
    reach = np.tril(np.exp(-alpha * np.abs(np.subtract.outer(t, t)))) * sds
    matrix = more.get("shocks", 1) * reach @ inputs @ reach.T
    roots = (2 * damping * np.cos(frequency), -(damping**2)) if frequency else (damping, 0)
    matrix += noise**2 * autocovariance(*roots, n + 1)
    summed, k = np.tril(np.ones((n + 1, n)), -1) * steps, np.arange(1, n + 1)
    return matrix + more.get("wander", 0) * summed @ (n + np.minimum.outer(k, k)) @ summed.T


def log_marginal(y, matrix, flat=(), sigma=None, b=1.0):
    """log ∫ N(y; Xβ, σ²·matrix)^b over flat β for the columns `flat`, and dσ/σ unless σ is given.

    `matrix` may be a stack of matrices.
    """
    columns = np.column_stack([y, *flat])
    products = columns.T @ np.linalg.solve(matrix, columns)
    information = np.linalg.slogdet(products[..., 1:, 1:])[1]
    squares, degrees = np.exp(np.linalg.slogdet(products)[1] - information), b * y.size - len(flat)
    log = -0.5 * (b * np.linalg.slogdet(matrix)[1] + information + len(flat) * np.log(b))
    if sigma is not None:
        return log - degrees / 2 * np.log(2 * np.pi * sigma**2) - b * squares / (2 * sigma**2)
    return log + gammaln(degrees / 2) - np.log(2) - degrees / 2 * np.log(np.pi * b * squares)


def event_columns(t, kind, alpha=0.0):
    """One column for each date, as (date, time)."""
    if kind == "shock":
        return np.triu(np.exp(-alpha * np.abs(np.subtract.outer(t, t))))[1:]
    if kind == "shift":
        return 1.0 * (np.arange(t.size) > np.arange(t.size - 1)[:, None])
    return np.maximum(t - t[:-1, None], 0) - t * (1 - t[:-1, None] / t[-1])


def with_events(y, matrix, flat, columns, variances):
    """The log marginal with each column added under each prior variance, by Woodbury's identity."""
    precision, design = np.linalg.inv(matrix), np.column_stack(flat)
    spread = precision @ design
    precision -= spread @ np.linalg.solve(design.T @ spread, spread.T)
    variances = np.reshape(variances, (-1, 1))
    growth = 1 + variances * np.einsum("kt,kt->k", columns @ precision, columns)
    explained = variances * (columns @ precision @ y) ** 2 / growth / (y @ precision @ y)
    gain = -(y.size - len(flat)) / 2 * np.log1p(-explained) - np.log(growth) / 2
    return log_marginal(y, matrix, flat) + gain


def unit_rule(size):
    points, weights = leggauss(size)
    return list(zip((1 + points) / 2, weights / 2, strict=True))


def between(low, high, place):
    return low * (high / low) ** place


def momentum_at(u, rho):
    return 0.95 * rho - (0.95 * rho + 0.5) * (1 - u) * (1 - 0.6 * u)


def error_models(alpha, n, size=6):
    """The default prior at one rate, as (weight, the arguments of `covariance`)."""
    rho, most = np.exp(-alpha), 1 / (1 / n + alpha / (60 * (alpha + np.log(2))))
    yield 0.5, {}
    yield from ((0.025, {"calming": 1 / spell}) for spell in (0.1, 0.5))
    for u, w in unit_rule(size + 2):
        yield 0.18 * w, {"momentum": momentum_at(u, rho)}
        yield 0.22 * w, {"noise": between(0.05, most, u) ** 0.5}
        noise, cycle = between(0.5, 30, u) ** 0.5, {"frequency": between(0.15, 2, u)}
        if alpha:
            yield 0.03 * w, {"noise": noise, "damping": 0.7 * rho}
            yield 0.01 * w, cycle | {"noise": 1, "shocks": 0, "damping": rho}
            yield 0.01 * w, cycle | {"noise": 1, "damping": 0.88}
        for v, x in [] if alpha else unit_rule(size):
            yield 0.03 * w * x, {"noise": noise, "damping": 0.4 + 0.4 * v}
            yield 0.02 * w * x, cycle | {"noise": between(0.2, 10, v) ** 0.5, "damping": 0.88}


def wandering_models(n):
    for u, w in unit_rule(8):
        for v, x in unit_rule(12):
            wander = {"wander": between(10 / n**2, 30, v)}
            yield 0.75 * w * x, wander | {"momentum": momentum_at(u, 1)}
            yield 0.25 * w * x, wander | {"noise": between(0.05, n, u) ** 0.5}


def log_totals(values, t, shortest, rates=24, within=None):
    """The default's marginals for the four models with a flat θ, and for `drift` as it is weighed.

    `t` is in mean steps. `within` is a range of half-lives that holds all of the posterior.
    """
    n, one, margin = t.size - 1, np.ones(t.size), int(np.ceil((t.size - 1) / 10))
    shifts, bends = event_columns(t, "shift"), event_columns(t, "slope")[margin:-margin]

    def log_mean(logs):
        return logsumexp(logs) - np.log(logs.size)

    def total(matrix, drifts, trained=False, far=None):
        flat = [one, t] if drifts and not trained else [one]
        unit = np.exp(np.linalg.slogdet(matrix)[1] / t.size)
        matrix = matrix + 2 * trained * np.outer(t, t)
        logs = [np.log(0.8 - 0.1 * drifts) + log_marginal(values, matrix, flat)]
        events = [(0.2, shifts, SHIFT), (0.1, bends, SLOPE)][: 1 + drifts]
        for weight, columns, variances in events:
            each = with_events(values, matrix, flat, columns, unit * np.array(variances))
            logs.append(np.log(weight) + log_mean(each))
        if far is None:
            return logsumexp(logs)
        shocks = event_columns(t, "shock", far)
        shock = log_mean(with_events(values, matrix, flat, shocks, unit * np.array(SHIFT)))
        logs = [np.log(0.95) + logsumexp(logs), np.log(0.05) + shock]
        variances = (np.array(FAR) ** 2 - 1) / (2 * far)
        each = with_events(values, matrix, flat, np.exp(-far * t)[None], variances)
        taper = -((4 * np.log(2) / far / n) ** 4)
        return np.logaddexp(np.log(0.85) + logsumexp(logs), np.log(0.15) + taper + log_mean(each))

    parts = [[] for _ in range(5)]
    for share, models in [(0.85, error_models(0.0, n)), (0.15, wandering_models(n))]:
        for weight, model in models:
            matrix = covariance(t, **model)
            parts[1].append(np.log(share * weight) + total(matrix, True))
            parts[4].append(np.log(share * weight) + total(matrix, True, trained=True))
            if "wander" not in model:
                parts[0].append(np.log(weight) + total(matrix, False))
    low, high = within or (shortest, n)
    fading = np.mean(np.exp(-((4 * np.geomspace(shortest, n, 2001) / n) ** 4)))
    chance = np.log(high / low) / np.log(n / shortest) / (0.85 + 0.15 * fading)
    for place, part in unit_rule(rates):
        alpha = np.log(2) / between(low, high, place)
        for weight, model in error_models(alpha, n):
            matrix, log_weight = covariance(t, alpha, **model), np.log(weight * part * chance)
            parts[2].append(log_weight + total(matrix, True, far=alpha))
            parts[3].append(log_weight + total(matrix, False, far=alpha))
    return np.array([logsumexp(each) for each in parts])


def log_factors(totals):
    """Of drift, mean_reverting and stationary."""
    brownian, flat, around_line, stationary, trained = totals
    return trained - brownian, trained - brownian + around_line - flat, stationary - brownian
