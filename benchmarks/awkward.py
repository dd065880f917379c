"""Time every method, and `fit`, on awkward inputs of several sizes, as Markdown tables.

Each entry is the milliseconds of the whole call and, in brackets, the error as a percentage of the shape's
radius. A verdict other than "good" adds its first letter.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import cache, partial

import numpy as np

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.cases import random_motion
from sinkhorn_cpd.bench.shapes import made_up_shape
from sinkhorn_cpd.bench.tables import figure
from sinkhorn_cpd.metrics import rmse
from sinkhorn_cpd.recipes import FITS, METHODS

NOISE = 1e-3
INPUTS = ("even", "uneven", "stray", "duplicates", "few to many", "many to few", "slab", "rod")
PAIRED = ("even", "uneven", "stray", "duplicates", "slab", "rod")


@cache
def surface(count: int, seed: int, dimension: int) -> np.ndarray:
    if dimension == 3:
        return made_up_shape(count, seed=seed)
    angles = np.random.default_rng(seed).uniform(0, 2 * np.pi, count)
    radii = 0.7 + 0.2 * np.sin(2 * angles) + 0.12 * np.cos(3 * angles + 1) + 0.06 * np.sin(5 * angles)
    return np.column_stack([np.cos(angles), np.sin(angles)]) * radii[:, None]


@cache
def cloud(kind: str, count: int, side: int, dimension: int) -> np.ndarray:
    """Return the source (`side` 0) or the target (1). Each has its own points and its own noise."""
    rng, points = np.random.default_rng(side), surface(count, side, dimension)
    if kind == "uneven":  # nine points in ten lie on one patch of a hundredth of the surface
        many = surface(max(count, 100_000), side, dimension)
        patch = many[np.argsort(many[:, 1])[: len(many) // 100]]
        points = np.vstack([points[: count // 10], patch[rng.integers(len(patch), size=count - count // 10)]])
    elif kind == ("few to many", "many to few")[side]:
        points = points[: max(count // 100, 50)]
    points = (
        points * np.array({"slab": (1, 1, 0.02), "rod": (1, 0.03, 0.02)}.get(kind, (1, 1, 1)))[:dimension]
    )
    points += rng.normal(0, NOISE / 10 if kind in ("slab", "rod") else NOISE, points.shape)
    if kind == "stray":
        points[0] = 1e6 * (side - 0.5)
    elif kind == "duplicates":  # half of the rows are one point, and the rest come five times each
        points = np.vstack([points[: count // 10].repeat(5, axis=0), points[:1].repeat(count // 2, axis=0)])
    return points


def entry(call: Callable[..., sc.Result], kind: str, count: int, dimension: int, paired: bool) -> str:
    turn = np.array([[np.cos(0.17), -np.sin(0.17)], [np.sin(0.17), np.cos(0.17)]])
    truth = (
        random_motion(np.random.default_rng(0), 0.05, 10)
        if dimension == 3
        else sc.Linear.from_parts(turn, turn[1])
    )
    source = cloud(kind, count, 0, dimension)
    noise = np.random.default_rng(1).normal(0, NOISE / 10, source.shape) if paired else 0
    target = truth(source if paired else cloud(kind, count, 1, dimension)) + noise
    started = time.perf_counter()
    result = call(source, target)
    milliseconds = 1000 * (time.perf_counter() - started)
    shape = cloud(kind if kind in ("slab", "rod") else "even", 1000, 0, dimension)
    error = 100 * rmse(shape, result, truth) / np.sqrt(shape.var(axis=0).sum())
    mark = "" if result.verdict == "good" else f" {result.verdict[0]}"
    return f"{figure(milliseconds)} ({error:.{1 if error >= 1 else 2}f}){mark}"


def table(count: int, names: list[str], paired: bool) -> None:
    kinds = PAIRED if paired else INPUTS
    print(f"\n### `{'fit' if paired else 'register'}`, {count:,} points\n")
    print(f"| Method | {' | '.join(kinds)} |\n|---|{'---|' * len(kinds)}")
    for name, method in (FITS if paired else {"auto": METHODS["cpd"]} | METHODS).items():
        if "rigid" not in method.models or (names and name not in names):
            continue
        call, dimension = (
            partial(sc.fit if paired else sc.register, method=name),
            max(method.dimensions or (3,)),
        )
        for kind in ("even", kinds[4]):  # between them, they load every kernel
            entry(call, kind, 5000, dimension, paired)
        print(
            f"| {name} | {' | '.join(entry(call, kind, count, dimension, paired) for kind in kinds)} |",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", nargs="+", type=int, default=[100, 10_000, 1_000_000])
    parser.add_argument("--methods", nargs="+", default=[], help="by default all")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for points in arguments.points:
        for given_pairs in (False, True):
            table(points, arguments.methods, given_pairs)
