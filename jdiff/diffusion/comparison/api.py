"""`compare`: options in, a result out."""

import dataclasses
import functools
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jdiff.diffusion.comparison.assumptions import MODELS, Assumptions
from jdiff.diffusion.comparison.evidence import Evidence, weigh
from jdiff.diffusion.comparison.panel import YEARS, gather
from jdiff.diffusion.comparison.result import Comparison
from jdiff.diffusion.comparison.series import Observations
from jdiff.diffusion.likelihood import Normal
from jdiff.errors import InputError, nearest
from jdiff.runtime.precision import is_staged, is_traced
from jdiff.runtime.sealed import call_in_float64
from jdiff.timeaxis import elapsed
from jdiff.timeaxis.alignment import check_aligned

_DIFFERENTIABLE = (
    "log_bayes_factor",
    "probability",
    "blemish_probability",
    "far_start_probability",
    "half_life_range",
)


def compare(
    values: Any,
    times: Any = None,
    plain: bool = False,
    *,
    period: float | None = None,
    half_life: tuple[Any, Any] | None = None,
    models: Sequence[str] | Mapping[str, Any] = MODELS,
    method: str | None = None,
    prior: Any = None,
    clock: str | None = None,
    **assumed: Any,
) -> Any:
    """Is a series a random walk, drifting, or reverting?

    Weighs `brownian`, `drift`, `mean_reverting` (around a line) and `stationary` (around a level).
    The answer does not depend on the units or the origin of time or of the values.

    Args:
        values: one series (an array or a pandas Series) or many: a (series, time) array, a
            DataFrame with a column a series, or a list or dict of series. NaN marks a gap.
        times: numbers, dates or periods, in any order; shared, or one set for each series. They
            default to the pandas index, or else to 0, 1, 2, ... Monthly, quarterly and yearly
            dates or periods are counted in years, and other dates in days.
        plain: assume a clean diffusion. By default the models allow for seasons, a break, wild
            values, a bending trend, noise, momentum, falling volatility and a second clock.
        period: the length of a season in steps, such as 12. By default seasons are looked for.
        half_life: the (shortest, longest) half-life to consider; either may be None.
        models: the models to compare, or a prior weight for each.
        method: "intrinsic", "fractional" or "conventional", for `drift` against `brownian`.
        prior: the conventional method's normal prior for the drift, as (mean, sd).
        clock: "elapsed" or "observations". By default both are allowed for.
        assumed: `alpha`, `sigma` or `level` to fix it, or any other field of `Assumptions`.

    Returns:
        A `Comparison`. Under jit, vmap or grad it is the `Evidence` of `weigh`, which has the
        same `log_bayes_factor` and `probability`, in the caller's precision.

    Raises:
        InputError: for bad input, or for a lone series that is too short, constant or an exact
            line. Among many, such a series gets a `status` and NaN, and the rest go on.
    """
    check_aligned(values=values, times=times)
    known = ["half_life", "models", *(field.name for field in dataclasses.fields(Assumptions))]
    if unknown := sorted(assumed.keys() - known):
        raise InputError(f"compare has no option {unknown[0]!r}. {nearest(unknown[0], known)}")
    if not isinstance(plain, bool | np.bool_ | int):
        raise InputError(f"plain must be True or False, not {plain!r}.")
    assumed["period"] = period
    if half_life is not None:
        assumed["shortest_half_life"], assumed["longest_half_life"] = _pair("half_life", half_life)
    if prior is not None:
        moments = (prior.loc, prior.scale) if hasattr(prior, "scale") else _pair("prior", prior)
        prior = Normal(*(_number("prior", x) for x in moments))
    if not isinstance(models, Mapping):
        names = [models] if isinstance(models, str) else models
        models = {name: 1 / len(names) for name in names}
    assumptions = Assumptions(
        model_prior={name: _number(name, weight) for name, weight in models.items()},
        prior=prior,
        plain=bool(plain),
        method=method or ("intrinsic" if prior is None else "conventional"),
        clock=clock,
        **{name: _number(name, x) for name, x in assumed.items() if x is not None},
    )
    traced = any(isinstance(x, jax.core.Tracer) for x in (values, times))
    if traced or is_traced(assumptions) or is_staged():
        return _compare_traced(values, times, assumptions)
    return Comparison.of(gather(values, times), assumptions)


def _pair(name: str, pair: Any) -> Any:
    if not isinstance(pair, tuple | list | np.ndarray | jax.Array) or len(pair) != 2:
        raise InputError(f"{name} must be a pair of numbers, not {pair!r}.")
    return pair


def _number(name: str, x: Any) -> Any:
    if is_traced(x) and jnp.ndim(x) == 0:
        return jnp.asarray(x, float)
    if isinstance(x, numbers.Real) or (np.ndim(x) == 0 and np.asarray(x).dtype.kind in "iuf"):
        return float(x)
    raise InputError(f"{name} must be one number, not {x!r}.")


def _compare_traced(values: Any, times: Any, assumptions: Assumptions) -> Any:
    if not isinstance(values, jax.Array):
        times = (
            getattr(values, "index", None) if times is None and hasattr(values, "iloc") else times
        )
        values = np.asarray(values).T if hasattr(values, "iloc") else np.asarray(values)
    unit = None
    if times is not None and not is_traced(times):
        times, unit = elapsed(times)

    # Host arrays stay on the host until float64 is on, so that they lose no digits.
    rows, rest = eqx.partition((values, times), lambda x: is_traced(x) and x.ndim == 2)

    def one(row: Any) -> Evidence:
        arguments = eqx.combine(row[1], rest), row[0], assumptions
        numbers, evidence = call_in_float64(functools.partial(_weigh_row, unit), arguments)
        return evidence._replace(**numbers)

    if values.ndim == 2:
        return jax.lax.map(one, (np.arange(len(values)), rows))
    # Without a jit, a gradient's backward pass would run after float64 is off again.
    return one((0, rows)) if jax.enable_x64.value else jax.jit(lambda: one((0, rows)))()


def _weigh_row(unit: str | None, arguments: Any) -> tuple[dict[str, Any], Evidence]:
    series, index, assumptions = arguments
    values, times = jax.tree.map(lambda x: jnp.asarray(x)[index] if x.ndim == 2 else x, series)
    assumptions = jax.tree.map(lambda x: jnp.asarray(x, float), assumptions)
    evidence = weigh(Observations.of(values, times)._replace(year=YEARS[unit]), assumptions)
    return {name: getattr(evidence, name) for name in _DIFFERENTIABLE}, evidence
