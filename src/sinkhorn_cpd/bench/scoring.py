"""Time methods on cases, and measure their errors."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from .. import metrics
from ..io import PathLike
from ..kernels.clock import clock
from .cases import Case
from .contenders import Contender
from .sheet import Measurement, Row, setup_name, take_all

COLUMNS: dict[str, type] = dict.fromkeys(("rre", "rte", "rmse", "time", "success"), float) | {"verdict": str}

_warm: set[str] = set()  # the methods that this process has called before


def run_cases(
    cases: Sequence[Case],
    contenders: Mapping[str, Contender],
    path: PathLike | None = None,
    setup: str = "",
    **where: Any,
) -> tuple[list[Row], int]:
    """Return a row for each method on each case, and how many were already in the CSV `path`.

    `setup` names the options; only rows with the same options and files are reused. `where` is passed to
    `take_all`.
    """
    measurements = [
        Measurement(
            {"method": name, **case.labels, "setup": setup_name(setup, case.files)},
            partial(score, case, name, contender),
        )
        for case in cases
        for name, contender in contenders.items()
    ]
    return take_all(measurements, COLUMNS, path, **where)


def score(case: Case, name: str, contender: Contender) -> Row:
    """Time one call, from arrays in memory to the result. A method's first call is a warm-up."""
    trial = case.load()
    if name not in _warm:
        contender(trial.source, trial.target)
        _warm.add(name)
    started = clock()
    found = contender(trial.source, trial.target)
    seconds = clock() - started
    rotation = metrics.rotation_error(found, trial.truth)
    translation = metrics.translation_error(found, trial.truth, trial.origin)
    return {
        "rre": rotation,
        "rte": translation,
        "rmse": metrics.rmse(trial.source, found, trial.truth),
        "time": seconds,
        "success": int(rotation < case.limits[0] and translation < case.limits[1]),
        "verdict": getattr(found, "verdict", ""),
    }
