"""Switch off one generator, refiner or adapter of the default at a time, and report what is lost.

Each case runs once as it is, and again only without the stages that did something in it. The cases are the
simulated ones, the standard sets, and any folders of field cases. `--tests` runs the tests of the manual's
promises without one stage.
"""

import argparse
import json
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pytest
import simulated
from common import table
from rigid import drawn, sets

import sinkhorn_cpd as sc
from sinkhorn_cpd import metrics
from sinkhorn_cpd.pipeline import plans, run
from sinkhorn_cpd.pipeline.stages import Plan


class Job(NamedTuple):
    """A call of `register`, and the test of its result; None if no result is right."""

    group: str
    call: Callable[[], sc.Result]
    right: Callable[[sc.Result], bool] | None
    symmetric: bool = False


@contextmanager
def without(name: str | None) -> Iterator[set[str]]:
    """Run the default without the stage of this name, and collect the names of those that do anything."""
    used: set[str] = set()

    def watched(stage: Callable[..., Any]) -> Callable[..., Any]:
        def call(scene: Any, *ranked: Any) -> Any:
            found = stage(scene, *ranked)
            if found is not None and len(found) and not (ranked and found is ranked[0]):
                used.add(stage.__name__)
            return found

        return call

    def kept(stages: Any) -> tuple:
        return tuple(watched(stage) for stage in stages if stage.__name__ != name)

    def attempts(scene: Any) -> Iterator[Any]:
        for attempt in plans.attempts(scene):
            if isinstance(attempt, Plan):
                yield replace(
                    attempt,
                    rounds=tuple(map(kept, attempt.rounds)),
                    challengers=kept(attempt.challengers),
                    refiners=kept(attempt.refiners),
                )
            else:
                yield from kept([attempt])

    with patch.object(run, "attempts", attempts):
        yield used


def simulated_jobs(count: int, seed: int) -> Iterator[Job]:
    for kind in simulated.KINDS:
        for pair in (simulated.pair(kind, 1000 * seed + number) for number in range(count)):
            right = (
                None if pair.open or pair.truth is None else lambda r, pair=pair: pair.error(r.matrix) <= 1
            )
            call = partial(sc.register, pair.source, pair.target, init=pair.init)
            yield Job("simulated", call, right, bool(pair.symmetries))


def standard_jobs(data: Path, count: int, seed: int) -> Iterator[Job]:
    for name, cases, _ in sets(data, seed):
        for case in drawn(cases, count, seed):
            trial = case.load()

            def right(result: sc.Result, trial: Any = trial, limits: Any = case.limits) -> bool:
                shift = metrics.translation_error(result, trial.truth, trial.origin)
                return metrics.rotation_error(result, trial.truth) < limits[0] and shift < limits[1]

            yield Job(name, partial(sc.register, trial.source, trial.target), right)


def field_jobs(folder: Path, count: int) -> Iterator[Job]:
    """Cases with a `matrix` or `probes` as their truth, and a `tolerance` on the RMS error."""
    cases = json.loads((folder / "cases.json").read_text())
    for case in cases[:: max(len(cases) // count, 1)]:
        source, target = sc.read(folder / case["source"]), sc.read(folder / case["target"])
        if "axis" in case or case.get("open") or not {"matrix", "probes"} & case.keys():
            continue
        start = source.points[:: 1 + len(source) // 2000]
        start, end = (
            np.load(folder / case["probes"])
            if "probes" in case
            else (start, sc.Linear(np.array(case["matrix"]))(start))
        )
        ends = [end, *(sc.Linear(np.array(symmetry))(end) for symmetry in case.get("symmetries", ()))]

        def right(
            result: sc.Result, start: Any = start, ends: Any = ends, limit: float = case["tolerance"]
        ) -> bool:
            return (
                min(np.nanmean(((result.transform(start) - end) ** 2).sum(axis=1)) for end in ends)
                <= limit**2
            )

        options = {key: case[key] for key in ("model", "init") if key in case}
        yield Job(folder.name, partial(sc.register, source, target, **options), right, len(ends) > 1)


def outcome(job: Job) -> np.ndarray:
    """Return whether the case is found, solved and misleading, and the CPU seconds."""
    started = time.process_time()
    result = job.call()
    right, good = bool(job.right and job.right(result)), result.verdict == "good"
    solved = right and (good or (job.symmetric and result.verdict != "failed")) if job.right else not good
    return np.array([right, solved, good and not right, time.process_time() - started])


def ablation(jobs: Iterator[Job], only: list[str]) -> Iterator[list[Any]]:
    changes: dict[str, list[np.ndarray]] = defaultdict(list)
    losers: dict[str, set[str]] = defaultdict(set)
    for job in jobs:
        with without(None) as used:
            usual = outcome(job)
        for name in used & set(only or used):
            with without(name):
                changes[name].append(change := outcome(job) - usual)
            losers[name] |= {job.group} if change[:2].min() < 0 or change[2] > 0 else set()
    for name, rows in sorted(changes.items()):
        *counts, seconds = np.sum(rows, axis=0)
        signed = (f"{count:+.0f}" for count in (*counts, 1000 * seconds / len(rows)))
        yield [f"`{name}`", len(rows), *signed, ", ".join(sorted(losers[name]))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the research data")
    parser.add_argument("--field", type=Path, nargs="+", default=[], help="folders that hold a cases.json")
    parser.add_argument("--count", type=int, default=20, help="cases of each kind")
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--only", nargs="+", default=[], help="the stages to switch off; by default all")
    parser.add_argument("--tests", metavar="STAGE", help="instead, run the tests of the default without it")
    given = parser.parse_args()
    if given.tests:
        with without(given.tests):
            sys.exit(pytest.main(["-q", str(Path(__file__).parents[1] / "tests" / "pipeline")]))

    def jobs() -> Iterator[Job]:
        yield from simulated_jobs(given.count, given.seed)
        yield from standard_jobs(given.data, given.count, given.seed) if given.data else ()
        for folder in given.field:
            yield from field_jobs(folder, given.count)

    header = "Without", "Cases in which it acts", "Found", "Solved", "Misled", "CPU ms", "Loses cases in"
    table("The change without each stage", header, ablation(jobs(), given.only))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
