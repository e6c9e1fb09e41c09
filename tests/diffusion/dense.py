"""Slow, obvious answers from dense covariance matrices."""

import numpy as np
from scipy.stats import multivariate_normal, norm


def reverting_covariance(times, alpha, sigma):
    """Of X at `times` after 0, given X_0."""
    earlier = np.minimum.outer(times, times)
    lag = np.abs(np.subtract.outer(times, times))
    if alpha == 0:
        return sigma**2 * earlier
    return sigma**2 * np.exp(-alpha * lag) * -np.expm1(-2 * alpha * earlier) / (2 * alpha)


def log_likelihood(times, values, alpha, sigma, theta):
    """Relative to σB."""
    t = times[1:] - times[0]
    mean = values[0] * np.exp(-alpha * t) + theta * t
    density = multivariate_normal(mean, reverting_covariance(t, alpha, sigma)).logpdf(values[1:])
    return density - norm(0, sigma * np.sqrt(np.diff(times))).logpdf(np.diff(values)).sum()


def information(times, alpha, sigma):
    t = times[1:] - times[0]
    return t @ np.linalg.solve(reverting_covariance(t, alpha, sigma), t)
