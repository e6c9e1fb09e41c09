"""A function of a pytree, seen as a function of named numbers."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from jdiff.errors import InputError, quoted

Names = str | Collection[str] | None


class Numbers(NamedTuple):
    """Chosen numbers of a pytree. `put(values)` is the pytree with other values in their places."""

    names: list[str]
    values: np.ndarray
    put: Callable[[Any], Any]

    @staticmethod
    def of(tree: Any, wrt: Names = None) -> "Numbers":
        """The numbers named in `wrt`, or all. A name also stands for everything below it."""
        leaves, structure = jax.tree.flatten(tree)
        entries = {
            path + (str(list(index)) if index else ""): (place, index)
            for place, (path, leaf) in enumerate(zip(_paths(tree), leaves, strict=True))
            if _is_number(leaf)
            for index in np.ndindex(np.shape(leaf))
        }
        names = select(list(entries), wrt)
        if not names:
            raise InputError("There is no number to differentiate in.")
        chosen = [entries[name] for name in names]

        def put(values: Any) -> Any:
            changed = list(leaves)
            for place in {place for place, _ in chosen}:
                own = np.array([row for row, entry in enumerate(chosen) if entry[0] == place])
                index = tuple(np.transpose([chosen[row][1] for row in own]))
                whole = jax.numpy.asarray(leaves[place], float)
                # In a list the numbers stay apart, so that a trace shows what follows each.
                new = [values[row] for row in own] if isinstance(values, list) else values[own]
                changed[place] = whole.at[index].set(jax.numpy.asarray(new)) if index else new[0]
            return jax.tree.unflatten(structure, changed)

        return Numbers(names, np.array([np.asarray(leaves[p])[i] for p, i in chosen], float), put)


def select(names: Sequence[str], wanted: Names) -> list[str]:
    """The `names` that are in `wanted` or lie below one of them, as "prior.scale" below "prior"."""
    if wanted is None:
        return list(names)
    chosen = []
    for word in [wanted] if isinstance(wanted, str) else wanted:
        found = [
            name for name in names if name == word or name.startswith((f"{word}.", f"{word}["))
        ]
        chosen += found or [names[position(names, word)]]
    return list(dict.fromkeys(chosen))


def position(names: Sequence[str], name: str) -> int:
    """Where `name` stands, or an error that lists the choices."""
    if name not in names:
        choices = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
        raise InputError(
            f"{quoted(name)} is not a number that can vary here. Choose from {choices}."
        )
    return list(names).index(name)


@dataclass(frozen=True)
class Objective:
    """What the searches work on. Each evaluation reuses one compiled program.

    Attributes:
        evaluate: From a vector of the numbers to the value and the gradient.
        noise: How far the value may be off, as a Monte Carlo estimate's is. No search looks finer.
    """

    names: list[str]
    start: np.ndarray
    evaluate: Callable[[np.ndarray], tuple[Any, Any]]
    noise: float = 0.0

    @staticmethod
    def of(function: Callable[[Any], Any], at: Any, wrt: Names, noise: float = 0.0) -> "Objective":
        names, start, put = Numbers.of(at, wrt)
        evaluate = jax.jit(jax.value_and_grad(lambda values: function(put(values))))
        return Objective(names, start, evaluate, noise)

    def only(self, names: Collection[str]) -> "Objective":
        """The same function of fewer numbers, with the others held at their start."""
        places = [position(self.names, name) for name in names]

        def evaluate(values: np.ndarray) -> tuple[Any, Any]:
            whole = self.start.copy()
            whole[places] = values
            value, gradient = self.evaluate(whole)
            return value, np.asarray(gradient)[places]

        return Objective(list(names), self.start[places], evaluate, self.noise)


def _is_number(leaf: Any) -> bool:
    if isinstance(leaf, int | float):
        return not isinstance(leaf, bool)
    return hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, np.floating)


def _paths(tree: Any) -> Iterator[str]:
    for path, _ in jax.tree.leaves_with_path(tree):
        yield jax.tree_util.keystr(path, simple=True, separator=".") or "x"
