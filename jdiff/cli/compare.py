"""`jdiff compare`: is the series in a file a random walk, drifting, or reverting?"""

import enum
from pathlib import Path
from typing import Annotated, Any

from jdiff.cli.flags import By, File, Json, Time, option, switch, with_read_options
from jdiff.cli.output import note, print_json, refuse_input_file, show
from jdiff.cli.sensitivity import Bound, Sensitivity, parse_bounds
from jdiff.errors import InputError, quoted
from jdiff.report.text import write_csv
from jdiff.runtime.settings import configure_jax
from jdiff.tables import ReadOptions

Method = enum.StrEnum("Method", ["intrinsic", "fractional", "conventional"])
Clock = enum.StrEnum("Clock", ["elapsed", "observations"])
Part = enum.StrEnum(
    "Part",
    "season shift slope shock wild wander far_start noise correlated momentum cycle volatility",
)
_FIGURE_FORMATS = (".png", ".pdf", ".svg")


@with_read_options
def compare(
    file: File,
    time: Time = None,
    value: Annotated[
        list[str] | None, option("--value", "COL", "A column of values; repeatable.")
    ] = None,
    by: By = None,
    log: Annotated[
        bool,
        switch("--log", "Compare the natural logs; --sigma and --level are then in logs too."),
    ] = False,
    plain: Annotated[
        bool, switch("--plain", "Assume clean data, with no season, break, noise or momentum.")
    ] = False,
    period: Annotated[
        float | None, option("--period", "P", "A season's length in steps. By default it is found.")
    ] = None,
    without: Annotated[
        list[Part] | None,
        option("--without", None, "Leave this part out of the models; repeatable."),
    ] = None,
    weight: Annotated[
        list[str] | None,
        option("--weight", "PART=P", "The prior probability of one of those parts; repeatable."),
    ] = None,
    alpha: Annotated[
        float | None, option("--alpha", "A", "Fix the rate of reversion, ln 2 / half-life.")
    ] = None,
    sigma: Annotated[float | None, option("--sigma", "S", "Fix the size of the shocks.")] = None,
    level: Annotated[
        float | None, option("--level", "L", "Fix the level, at the first time.")
    ] = None,
    half_life: Annotated[
        tuple[float, float] | None,
        option("--half-life", "LOW HIGH", "The half-lives to consider, in the unit of time."),
    ] = None,
    model: Annotated[
        list[str] | None,
        option(
            "--model",
            "NAME[=WEIGHT]",
            "brownian, drift, mean_reverting or stationary, with a prior weight; repeatable.",
        ),
    ] = None,
    method: Annotated[Method | None, option("--method", None, "How to weigh a trend.")] = None,
    prior: Annotated[
        tuple[float, float] | None,
        option("--prior", "MEAN SD", "The conventional method's prior for the drift."),
    ] = None,
    clock: Annotated[
        Clock | None,
        option("--clock", None, "What counts as time when it is uneven."),
    ] = None,
    rolling: Annotated[
        int | None, option("--rolling", "N", "Also compare each run of N values.")
    ] = None,
    sensitivity: Sensitivity = False,
    bound: Bound = None,
    csv: Annotated[
        Path | None, option("--csv", "FILE", "Write the results, or the rolling ones, as CSV.")
    ] = None,
    plot: Annotated[
        Path | None, option("--plot", "FILE", "Save the figure as PNG, PDF or SVG.")
    ] = None,
    as_json: Json = False,
    *,
    read_options: ReadOptions,
) -> None:
    """Is a series a random walk, drifting, or reverting?"""
    options: dict[str, Any] = {"models": _weights(model)} if model else {}
    options |= {"alpha": alpha, "sigma": sigma, "level": level, "half_life": half_life}
    options |= {"method": method and str(method), "prior": prior, "clock": clock and str(clock)}
    options |= {"period": period} | _part_weights(weight or [], without or [])
    _check_outputs(file, csv, plot)
    bounds = parse_bounds(bound)

    from jdiff.tables import read_values

    data = read_values(file, time=time, values=value or (), by=by, options=read_options)
    many = by is not None or len(data.series) > 1
    if many and rolling is not None:
        raise InputError("--rolling takes one series. Choose it with --value, and leave out --by.")
    data = data.in_logs() if log else data
    values = {each.name: each.values for each in data.series}
    times = {each.name: each.times for each in data.series}
    (note if as_json else show)(data.description + "\n")

    configure_jax()
    from jdiff.diffusion.comparison import api

    result = api.compare(values, times, plain, **options)
    if not many:
        (result,) = result
        result.require_answer()
    windows = None if rolling is None else result.rolling(rolling)
    fragile = _fragility(result, bounds) if sensitivity or bounds else {}
    try:
        _report(result, windows, fragile, as_json)
    finally:
        # Even if the reader of a pipe has gone, as `head` does.
        _save(result, windows, None if many else fragile.get(result.names[0]), csv, plot)


def _save(result: Any, windows: Any, fragile: Any, csv: Path | None, plot: Path | None) -> None:
    if csv is not None:
        write_csv(result.to_frame() if windows is None else windows, csv)
        note(f"Saved {csv}")
    if plot is not None:
        result.plot(windows).savefig(plot)
        note(f"Saved {plot}")
        if fragile is not None:
            plot = plot.with_stem(f"{plot.stem}-sensitivity")
            fragile.plot().savefig(plot)
            note(f"Saved {plot}")


def _fragility(result: Any, bounds: Any) -> dict[Any, Any]:
    found = {}
    for one in (one for one in result if one.status == "ok"):
        try:
            found[one.names[0]] = one.sensitivity(bounds)
        except InputError as error:
            raise InputError(f"{quoted(one.names[0])}: {error}") from None
    return found


def _weights(models: list[str]) -> dict[str, float]:
    parts = [text.partition("=") for text in models]
    if len({bool(sign) for _, sign, _ in parts}) > 1 or len({x[0] for x in parts}) < len(parts):
        raise InputError("Name each --model once, and give a weight to all of them or to none.")
    try:
        return {name: float(weight) if sign else 1.0 for name, sign, weight in parts}
    except ValueError:
        raise InputError("A --model's weight must be a number, as in drift=0.3.") from None


def _part_weights(weights: list[str], without: list[Any]) -> dict[str, float]:
    found: dict[str, float] = {}
    for text in [*weights, *(f"{part}=0" for part in without)]:
        name, _, number = text.partition("=")
        name = name.replace("-", "_").removesuffix("_weight")
        if name not in Part.__members__:
            raise InputError(f"--weight takes one of {', '.join(Part)}; got {quoted(name)}.")
        if f"{name}_weight" in found:
            raise InputError(f"Name {name} once among --weight and --without.")
        try:
            found[f"{name}_weight"] = float(number)
        except ValueError:
            raise InputError("--weight takes a probability, as in shift=0.3.") from None
    return found


def _check_outputs(file: str, csv: Path | None, plot: Path | None) -> None:
    if plot is not None and plot.suffix.lower() not in _FIGURE_FORMATS:
        raise InputError(f"--plot takes a name ending in {', '.join(_FIGURE_FORMATS)}.")
    if csv is not None and csv.suffix.lower() in (".xlsx", ".xls", ".parquet"):
        raise InputError("--csv writes text. Give it a name ending in .csv.")
    for path in filter(None, (csv, plot)):
        if not path.parent.is_dir():
            raise InputError(f"There is no folder {quoted(path.parent)}.")
        refuse_input_file(path, file, "Write to another name.")


def _report(result: Any, windows: Any, fragile: dict, as_json: bool) -> None:
    from jdiff.diffusion.comparison.wording import rolling_table

    if as_json:
        document = result.to_dict()
        if windows is not None:
            document["rolling"] = windows.reset_index().to_dict("records")
        for each in document if isinstance(document, list) else [document]:
            if each["series"] in fragile:
                each["sensitivity"] = fragile[each["series"]].to_dict()
        print_json(document)
    else:
        show(result)
        for name, found in fragile.items():
            show(f"\n{quoted(name)}\n{found}" if len(result) > 1 else f"\n{found}")
        if windows is not None:
            show(f"\n{rolling_table(windows, result.assumptions.models)}")
