"""A column as counts of successes: from labels, yes and no, counts or shares."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jdiff.errors import InputError, quoted, quoted_list
from jdiff.tables.cells import Cells
from jdiff.tables.kinds import MISSING, TRUTH, name_key
from jdiff.tables.numbers import parse_numbers
from jdiff.tables.suspects import refuse_missing_codes

_DASHES = {"-", "–", "—"}
_SHARE_NAME = re.compile(r"%|percent|pct|prozent", re.IGNORECASE)
_WHOLES = {"percent": 100, "proportion": 1}
_LABELS = "If the outcomes are labels, name the one that means 1 with --success."


def parse_outcomes(cells: Cells, column: int, success: str | None) -> np.ndarray:
    """The numbers in the column, or 1 and 0 for labels. NaN where missing."""
    if success is not None:
        labels = pc.unique(cells.text(column)).drop_null().to_pylist()
        if all(re.fullmatch(r"-?\d+(\.\d)?", label) for label in labels):
            refuse_missing_codes(cells, column, parse_numbers(cells, column))
        return _from_labels(cells, column, success)
    try:
        outcomes = parse_numbers(cells, column, truth=True)
    except InputError as error:
        if cells.kind(column) != "text":
            raise
        raise InputError(f"{error} {_LABELS}") from None
    refuse_missing_codes(cells, column, outcomes)
    if cells.options.failure:
        keys, which = _labels(cells, column)
        return np.where(np.isin(keys, [*map(_key, cells.options.failure)])[which], 0.0, outcomes)
    return outcomes


def outcome_unit(cells: Cells, column: int, outcomes: np.ndarray) -> str:
    """Whether the numbers are a "count", a "percent" or a "proportion"."""
    unit = cells.options.outcome_unit or (
        "percent" if "%" in "".join(cells.sample(column)) else None
    )
    if unit in _WHOLES:
        return unit
    if unit is None and _SHARE_NAME.search(cells.names[column]):
        problem = "may be a percentage. Give --outcome-unit percent or --outcome-unit count."
        cells.refuse(outcomes > 1, column, problem)
    shares = "For shares of the trials, give --outcome-unit proportion or percent."
    refuse_non_counts(cells, column, outcomes, f"successes. {_LABELS} {shares}")
    return "count"


def counts_from_shares(
    cells: Cells, column: int, shares: np.ndarray, unit: str, trials: np.ndarray
) -> np.ndarray:
    """The nearest whole number of successes."""
    whole = _WHOLES[unit]
    cells.refuse((shares < 0) | (shares > whole), column, f"is not a {unit} from 0 to {whole}.")
    cells.notes.append(f"each {unit} is rounded to a whole number of its trials")
    return np.rint(shares / whole * trials)


def refuse_non_counts(cells: Cells, column: int, numbers: np.ndarray, what: str) -> None:
    cells.refuse((numbers < 0) | (numbers > np.floor(numbers)), column, f"is not a count of {what}")


def refuse_unnamed_failures(cells: Cells, column: int, outcomes: np.ndarray) -> None:
    """Where nothing is a failure, the cells that look missing may be the failures."""
    if (outcomes == 1).any() and not (outcomes == 0).any():
        # Empty rows after the last outcome are there to be forecast.
        past = np.arange(len(outcomes)) < np.flatnonzero(outcomes == 1)[-1]
        keys, which = _labels(cells, column)
        _ask(cells, column, np.isnan(outcomes) & (past | (keys != "blank")[which]))


def _ask(cells: Cells, column: int, doubtful: np.ndarray) -> None:
    keys, which = _labels(cells, column)
    doubtful = doubtful & ~np.isin(keys, [*map(_key, cells.options.missing)])[which]
    if doubtful.any():
        cell = str(cells.columns[column][int(doubtful.argmax())].as_py() or "").strip()
        label = quoted(cell) if cell else "blank"
        problem = (
            f"could be a failure or a missing outcome. Give --failure {label} or --missing {label}."
        )
        cells.refuse(doubtful, column, problem)


def _key(label: str) -> str:
    """What is left of a label when case, spaces, the kind of dash and a last ".0" do not count."""
    key = re.sub(r"(?<=\d)\.0+$", "", name_key(label)).replace("−", "-")
    return "-" if key in _DASHES else key or "blank"


def _labels(cells: Cells, column: int) -> tuple[np.ndarray, np.ndarray]:
    """The key of each different cell, and which of them each row holds."""
    text = cells.columns[column].cast(pa.string()).fill_null("")
    distinct = pc.unique(text)
    return np.array([*map(_key, distinct.to_pylist())]), pc.index_in(text, distinct).to_numpy()


def _from_labels(cells: Cells, column: int, success: str) -> np.ndarray:
    keys, which = _labels(cells, column)
    hit = _key(success)
    if hit not in keys:
        held = pc.unique(cells.text(column)).drop_null().to_pylist()
        raise InputError(
            f"{cells.source}: --success {quoted(success)} is not in the column "
            f"{quoted(cells.names[column])}, which holds {quoted_list(held)}."
        )
    stated = {hit, *map(_key, cells.options.failure), *("-" if hit == "+" else "")}
    missing = ({*map(_key, MISSING)} - stated) | {*map(_key, cells.options.missing)} - {hit}
    outcomes = np.where(np.isin(keys, [*missing]), np.nan, keys == hit)[which]
    # Beside "mild" and "severe", "None" is a grade. Beside yes and no, Python wrote it for a gap.
    if hit not in TRUTH and not hit.isdigit():
        _ask(cells, column, np.isnan(outcomes) & (keys == "none")[which])
    failures = cells.columns[column].filter(outcomes == 0).cast(pa.string()).fill_null("")
    others = pc.unique(pc.utf8_trim_whitespace(failures)).to_pylist()
    cells.notes.append(f"1 is {quoted(success)}" + f", 0 is {quoted_list(others)}" * bool(others))
    return outcomes
