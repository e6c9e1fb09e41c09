"""The numbers of sensitivity reports as the variables of a Dataset."""

from typing import Any

import numpy as np

from jdiff.sensitivity import Local, Maximum, VerdictSensitivity

Variables = dict[str, tuple[tuple[str, ...], Any]]


def variables_of(reports: list[Any]) -> tuple[Variables, dict[str, Any]]:
    """The reports' numbers with their dimensions, and the labels of those."""
    from jdiff.report.figures.frame import plottable

    variables: Variables = {}
    coords: dict[str, Any] = {}

    def add(dim: str, **columns: dict[str, Any]) -> None:
        for name, column in columns.items():
            coords[dim], variables[name] = list(column), ((dim,), list(column.values()))

    main = reports[0]
    local = main if isinstance(main, Local) else getattr(main, "local", None) or main.evidence
    add("assumption", assumed=local.at, derivative=local.derivative, elasticity=local.elasticity)
    if local.error is not None:
        add("assumption", derivative_error=local.error)
    if np.isfinite(local.value):
        variables["value"] = (), local.value
    coords["quantity"] = local.quantity
    if main is not local:
        coords["time"] = plottable(main.influence.time)
        variables["influence"] = ("time",), main.influence.values
    if isinstance(main, VerdictSensitivity) and (tipping := main.tipping) is not None:
        coords |= {"bounded": list(tipping.curves), "end": ["low", "high"]}
        numbers, values, _, _, holds, flips = zip(*tipping.curves.values(), strict=True)
        variables |= {
            "curve_at": (("bounded", "place"), list(numbers)),
            "curve": (("bounded", "place"), list(values)),
            "holds": (("bounded", "end"), list(holds)),
            "flips": (("bounded", "end"), list(flips)),
            "range": (("end",), list(tipping.range)),
            "flipped": ((), tipping.point is not None),
        }
        if tipping.point is not None:
            add("bounded", tipping_point=tipping.point)
    for report in reports:
        if isinstance(report, Maximum):
            add("fitted", estimate=report.estimate)
            if report.converged:
                add("fitted", standard_error=report.standard_error)
            variables["maximum_converged"] = (), report.converged
        elif shifts := getattr(report, "shifts", None):
            sizes, errors = ({n: x[field] for n, x in shifts.items()} for field in (1, 2))
            add("prior_number", largest_shift=sizes, largest_shift_error=errors)
    return variables, coords
