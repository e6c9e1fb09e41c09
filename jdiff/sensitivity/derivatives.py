"""Derivatives at one point, as a ranked table: of a function, or of a simulation's mean."""

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from jdiff.errors import InputError, quoted
from jdiff.report import Report, Table
from jdiff.runtime.precision import in_float64
from jdiff.sensitivity.differences import choose_window, difference
from jdiff.sensitivity.jumps import find_jumps
from jdiff.sensitivity.objective import Names, Numbers, position

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

MOST_REPLICATES = 10**7
_REPLICATES_AT_ONCE = 64
_UNMOVED = (
    "No replicate changed as {} moved, so its derivative reads 0 ± 0. Use more replicates, or give "
    "it a larger entry in `scales`."
)


@dataclass(frozen=True, eq=False, repr=False)
class Local(Report):
    """A quantity and its derivatives. Each dict is by name, the largest elasticity first.

    Attributes:
        at: Each number's value.
        elasticity: The relative change of the quantity for a relative change of the number. For a
            log, it is that of the Bayes factor or the evidence itself. A location has no natural
            origin, so it moves by a given scale instead, such as its prior's sd.
        error: The Monte Carlo error of each derivative, if it has one.
        second: The second derivatives, as `second[a][b]`, if they were asked for.
    """

    quantity: str
    value: float
    at: dict[str, float]
    derivative: dict[str, float]
    elasticity: dict[str, float]
    error: dict[str, float] | None = None
    value_error: float | None = None
    second: dict[str, dict[str, float]] | None = None

    @staticmethod
    def of(
        quantity: str,
        names: Sequence[str],
        at: Any,
        value: Any,
        gradient: Any,
        *,
        is_log: bool = True,
        scales: Mapping[str, float] | None = None,
        errors: Any = None,
        value_error: float | None = None,
        hessian: Any = None,
    ) -> "Local":
        """From arrays in the order of `names`."""
        gradient = np.asarray(gradient)
        with np.errstate(divide="ignore", invalid="ignore"):
            elasticity = gradient * steps(names, at, scales) / (1 if is_log else float(value))
        order = np.argsort(-np.abs(elasticity), kind="stable")

        def ranked(column: Any) -> Any:
            return None if column is None else {names[i]: float(column[i]) for i in order}

        second = None if hessian is None else {names[i]: ranked(hessian[i]) for i in order}
        columns = map(ranked, (at, gradient, elasticity, errors))
        return Local(quantity, float(value), *columns, value_error, second)  # type: ignore[call-arg]

    @staticmethod
    def of_simulations(
        quantity: str,
        names: Sequence[str],
        at: Any,
        rows: np.ndarray,
        scales: Mapping[str, float] | None = None,
    ) -> "Local":
        """The means of the rows of `simulated_slopes`."""
        means, errors = rows.mean(0), rows.std(0, ddof=1) / len(rows) ** 0.5
        options: dict[str, Any] = {"errors": errors[1:], "value_error": float(errors[0])}
        return Local.of(quantity, names, at, means[0], means[1:], scales=scales, **options)

    def columns(self) -> dict[str, dict[str, float]]:
        """The table, by column and then by name."""
        columns = {"value": self.at, "derivative": self.derivative}
        if self.error is not None:
            columns["error"] = self.error
        columns["elasticity"] = self.elasticity
        if self.second is not None:
            columns["second_derivative"] = {name: row[name] for name, row in self.second.items()}
        return columns

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.columns()).rename_axis("assumption")

    def to_dict(self) -> dict[str, Any]:
        columns = self.columns()
        rows = [{"name": name} | {k: c[name] for k, c in columns.items()} for name in self.at]
        return {"quantity": self.quantity, "value": self.value, "assumptions": rows}

    def plot(self) -> "Figure":
        """The elasticities as ranked bars."""
        from jdiff.report.figures.sensitivity import sensitivity_figure

        return sensitivity_figure(self.heading(), bars=self.elasticity)

    def heading(self) -> str:
        if np.isnan(self.value):
            return f"How the {self.quantity} depends on each assumption"
        error = "" if self.value_error is None else f" ± {self.value_error:.2g}"
        return f"The {self.quantity} is {self.value:.5g}{error}"

    def blocks(self) -> list[str | Table]:
        columns = self.columns()
        rows = [[name, *(column[name] for column in columns.values())] for name in self.at]
        header = ["assumption", *(name.replace("_", " ") for name in columns)]
        return [Table(header, rows, f"{self.heading()}:")]


def steps(names: Sequence[str], at: Any, scales: Mapping[str, float] | None) -> np.ndarray:
    """What counts as a change of 100% in each number: its scale, else itself, else 1."""
    return np.array([(scales or {}).get(n, x or 1.0) for n, x in zip(names, at, strict=True)])


@in_float64
def local(
    function: Callable[[Any], Any],
    at: Any,
    wrt: Names = None,
    *,
    second: bool = False,
    is_log: bool = True,
    scales: Mapping[str, float] | None = None,
    quantity: str = "value",
) -> Local:
    """The derivatives of `function` at the pytree `at`, ranked by elasticity.

    Args:
        wrt: The numbers to vary, by their paths in `at`, such as "alpha" or "prior.scale".
        second: Also give the second derivatives.
        is_log: Whether the value is a log, as a log Bayes factor is and a probability is not.
        scales: For a location, the change that counts as 100%.
        quantity: What the table calls the value.
    """
    names, start, put = Numbers.of(at, wrt)
    for name in scales or ():
        position(names, name)
    both = jax.value_and_grad(lambda values: function(put(values)))
    if second:
        hessian, (value, gradient) = jax.jit(jax.jacfwd(_again(both), has_aux=True))(start)
    else:
        hessian, (value, gradient) = None, jax.jit(both)(start)
    options = {"is_log": is_log, "scales": scales, "hessian": jax.device_get(hessian)}
    return Local.of(quantity, names, start, value, gradient, **options)


def _again(value_and_gradient: Callable) -> Callable:
    def gradient_and_both(values: Any) -> Any:
        both = value_and_gradient(values)
        return both[1], both

    return gradient_and_both


@in_float64
def expected(
    function: Callable[[Any, Any], Any],
    at: Any,
    wrt: Names = None,
    *,
    key: Any,
    replicates: int = 1000,
    scales: Mapping[str, float] | None = None,
    quantity: str = "expected value",
) -> Local:
    """The mean of `function(at, key)` over keys, and its derivatives with Monte Carlo errors.

    A simulation that is continuous in a number is differentiated with its noise held fixed. One
    that jumps, as a threshold or a discrete draw does, gets differences on shared noise.

    Args:
        function: Gives one number from a pytree like `at`, and draws its noise from the key.
        at: The numbers at which to differentiate.
        wrt: The numbers to vary, by their paths in `at`.
        key: A JAX key or an integer.
        replicates: How many simulations to average.
        scales: For a location, the change that counts as 100%, and the most that it is moved.
        quantity: What the table calls the value.
    """
    check_replicates(replicates)
    names, start, put = Numbers.of(at, wrt)
    key = jax.random.key(key) if isinstance(key, int) else key

    def simulate(numbers: Any, key: Any) -> Any:
        return jnp.asarray(function(put(numbers), key), float).reshape(())

    jumps = find_jumps(lambda numbers, key: {quantity: simulate(numbers, key)}, names, key)
    mode = jax.jacfwd if any(jumps) else jax.grad  # Discrete draws loop, which grad cannot follow.
    rows = jax.jit(functools.partial(simulated_slopes, simulate, replicates, mode=mode))(start, key)
    rows = np.array(rows)

    @jax.jit
    def by_differences(direction: Any, widest: float | None) -> Any:
        def moved(change: Any, key: Any) -> dict[str, Any]:
            return {quantity: simulate(start + change * direction, key)}

        window = choose_window(moved, start @ direction, widest)
        return _for_keys(lambda key: difference(moved, key, window)[quantity], key, replicates)

    for place in np.flatnonzero(list(map(bool, jumps))):
        name = names[place]
        widest = (scales or {}).get(name)
        slopes = np.asarray(by_differences(np.arange(len(names)) == place, widest))
        if not np.isfinite(slopes).all():
            raise InputError(
                f"The simulation fails on one side of {quoted(name)} = {start[place]}."
            )
        if not slopes.any() and np.ptp(rows[:, 0]):
            warnings.warn(_UNMOVED.format(quoted(name)), stacklevel=3)
        rows[:, 1 + place] = slopes
    return Local.of_simulations(quantity, names, start, rows, scales)


def check_replicates(replicates: Any) -> None:
    if not isinstance(replicates, int | np.integer) or not 2 <= replicates <= MOST_REPLICATES:
        raise InputError(f"replicates must be from 2 to {MOST_REPLICATES:,}, not {replicates}.")


def simulated_slopes(
    function: Callable, replicates: int, numbers: Any, key: Any, mode: Callable = jax.grad
) -> Any:
    """A row a replicate: `function(numbers, key)`, followed by its gradient."""

    def row(key: Any) -> Any:
        gradient, value = mode(lambda x: (function(x, key),) * 2, has_aux=True)(numbers)
        return jnp.append(value, gradient)

    return _for_keys(row, key, replicates)


def _for_keys(function: Callable, key: Any, replicates: int) -> Any:
    width = min(replicates, _REPLICATES_AT_ONCE)
    keys = jax.random.split(key, (-(-replicates // width), width))
    return jax.lax.collapse(jax.lax.map(jax.vmap(function), keys), 0, 2)[:replicates]
