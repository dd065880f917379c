"""Deformed shapes in which the true place of each source point is known."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..cloud import Array
from ..errors import InputError
from ..io import PathLike, read
from ..io.formats import naming
from ..kernels.clock import clock
from .cases import generator, random_motion
from .contenders import Contender
from .shapes import made_up_shape
from .sheet import Measurement, Row, setup_name, take_all
from .tables import Table, figure, grouped, statistic

COLUMNS: dict[str, type] = dict.fromkeys(("percent", "distance", "time"), float) | {"verdict": str}
_ROLES = ("source", "target"), ("exhale", "inhale")
_BEND = 0.15  # the mean displacement of a made-up warp, in radii
_MADE_UP_POINTS = 5000

_warm: set[str] = set()  # the methods that this process has called before


class Deformed(NamedTuple):
    """Two clouds, and the `truth` about where the first rows of the source belong."""

    source: Array
    target: Array
    truth: Array


@dataclass(frozen=True, eq=False)
class WarpCase:
    """One pair of the row `name`. It is small: `load()` reads or makes the clouds where they are needed."""

    name: str
    trial: int
    make: Callable[[], Deformed]
    seed: int

    @property
    def files(self) -> list[Path]:
        return [part for part in getattr(self.make, "args", ()) if isinstance(part, Path)]

    def load(self) -> Deformed:
        pair = self.make()
        return pair._replace(target=generator(self.seed, self.name, self.trial).permutation(pair.target))


def made_up_warp(points: Array, rng: np.random.Generator, bend: float = _BEND) -> Callable[[Array], Array]:
    """Return a sum of long waves that moves these points by `bend` of their radius, on average."""
    centre, size = points.mean(axis=0), points.shape[1]
    radius = np.sqrt(points.var(axis=0).sum())
    waves = rng.normal(size=(size, 12)) * 1.6 / np.sqrt(size) / radius
    phases, pulls = rng.uniform(0, 2 * np.pi, 12), rng.normal(size=(12, size))

    def shifts(at: Array) -> Array:
        return np.sin((at - centre) @ waves + phases) @ pulls

    some = shifts(points[:: len(points) // 10_000 + 1])
    gain = bend * radius / np.linalg.norm(some - some.mean(axis=0), axis=1).mean()
    return lambda at: at + gain * shifts(at)


def made_up_pair(kind: str, trial: int, seed: int = 0, count: int = _MADE_UP_POINTS) -> Deformed:
    """Return a knobbly surface and a warped, turned "copy" of it, or one that is harder in a named way."""
    rng, source = generator(seed, "warp", trial), made_up_shape(count, trial, seed)
    warp, motion = made_up_warp(source, rng), random_motion(rng, 0.5)
    truth = motion(warp(source))
    target = truth if kind in ("copy", "noisy") else motion(warp(made_up_shape(count, trial, seed + 1)))
    if kind == "noisy":
        target = target + rng.normal(0, 0.005, target.shape)
    elif kind == "cluttered":
        target = np.vstack([target, rng.uniform(truth.min(axis=0), truth.max(axis=0), (count // 2, 3))])
    elif kind == "cut":
        limit = np.quantile(truth[:, 0], 0.7)
        order = np.argsort(truth[:, 0] > limit, kind="stable")
        return Deformed(source[order], target[target[:, 0] <= limit], truth[truth[:, 0] <= limit])
    return Deformed(source, target, truth)


def warp_cases(
    folders: Sequence[PathLike] = (), only: Sequence[str] = (), trials: int = 20, seed: int = 0
) -> list[WarpCase]:
    """List the pairs in the folders, or made-up ones, whose names hold any of the words in `only`.

    A folder has files NAME_source and NAME_target (or _exhale and _inhale) whose rows match, or NAME.npz
    with stacks of `source`, `target`, and the `truth` for the first rows of the source.
    """
    if trials < 1:
        raise InputError(f"trials must be at least 1, not {trials}")
    found = [entry for folder in folders for entry in _listed(Path(folder).resolve())]
    if not folders:
        kinds = "copy", "noisy", "resampled", "cluttered", "cut"
        found = [
            (kind, [partial(made_up_pair, kind, trial, seed) for trial in range(trials)]) for kind in kinds
        ]
    names = [name for name, _ in found]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two pairs are named {twice[0]!r}")
    if unknown := [word for word in only if not any(word in name for name in names)]:
        raise InputError(f"no pair's name holds {unknown[0]!r}: there are {', '.join(names)}")
    return [
        WarpCase(name, trial, make, seed)
        for name, makers in found
        if not only or any(word in name for word in only)
        for trial, make in enumerate(makers[:trials])
    ]


def _listed(folder: Path) -> list[tuple[str, list[Callable[[], Deformed]]]]:
    with naming(folder):
        found = [entry for path in sorted(folder.iterdir()) for entry in _named(path)]
        if not found:
            raise InputError("there is no pair NAME_source and NAME_target here, and no NAME.npz")
    return found


def _named(path: Path) -> Iterator[tuple[str, list[Callable[[], Deformed]]]]:
    name, _, role = path.stem.rpartition("_")
    if path.suffix == ".npz":
        yield path.stem, [partial(_stacked, path, trial) for trial in range(len(_stacks(path)[0]))]
    for first, second in _ROLES:
        if role == first and (other := path.with_stem(f"{name}_{second}")).exists():
            yield name, [partial(_paired, path, other)]


def _stacks(path: Path) -> list[Array]:
    from zipfile import BadZipFile

    try:
        with np.load(path, allow_pickle=False) as stored:
            return [np.atleast_3d(stored[role]).astype(float) for role in Deformed._fields]
    except (KeyError, ValueError, EOFError, BadZipFile) as error:
        raise InputError(f"{path.name} must hold the arrays source, target and truth ({error})") from error


def _stacked(path: Path, trial: int) -> Deformed:
    return Deformed(*(stack[trial] for stack in _stacks(path)))


def _paired(source: Path, target: Path) -> Deformed:
    moving, fixed = read(source).points, read(target).points
    if moving.shape != fixed.shape:
        raise InputError(f"the rows of {source.name} and {target.name} must match, but their numbers differ")
    return Deformed(moving, fixed, fixed)


def run_warps(
    cases: Sequence[WarpCase],
    contenders: Mapping[str, Contender],
    path: PathLike | None = None,
    setup: str = "",
    **where: Any,
) -> tuple[list[Row], int]:
    """As `run_cases`, for contenders that return a `Result` or the moved source."""
    measurements = [
        Measurement(
            {"method": name, "case": case.name, "trial": case.trial, "setup": setup_name(setup, case.files)},
            partial(_score, case, name, contender),
        )
        for case in cases
        for name, contender in contenders.items()
    ]
    return take_all(measurements, COLUMNS, path, **where)


def _score(case: WarpCase, name: str, contender: Contender) -> Row:
    """Time one call and the moving of the source. A method's first call is a warm-up."""
    source, target, truth = case.load()
    if name not in _warm:
        contender(source, target)
        _warm.add(name)
    started = clock()
    found = contender(source, target)
    moved = found.transform(source) if hasattr(found, "transform") else found
    seconds = clock() - started
    return errors(moved, truth) | {"time": seconds, "verdict": getattr(found, "verdict", "")}


def errors(moved: Array, truth: Array) -> Row:
    """Return the mean distance from the truth, and that as a percentage of the true points' RMS radius."""
    distance = float(np.linalg.norm(moved[: len(truth)] - truth, axis=1).mean())
    return {"percent": 100 * distance / float(np.sqrt(truth.var(axis=0).sum())), "distance": distance}


def warp_table(rows: Sequence[Row]) -> Table:
    """One line for each case and method."""
    table = [["case", "method", "pairs", "mean error %", "median %", "mean distance", "median ms", "good"]]
    for case, listed in grouped(rows, "case").items():
        for method, own in grouped(listed, "method").items():
            figures = [
                statistic(own, "percent"),
                statistic(own, "percent", np.median),
                statistic(own, "distance"),
                1000 * statistic(own, "time", np.median),
            ]
            verdicts = [row["verdict"] for row in own]
            good = str(verdicts.count("good")) if any(verdicts) else "-"
            table.append(
                [case, method, str(sum(not row["error"] for row in own)), *map(figure, figures), good]
            )
    return table
