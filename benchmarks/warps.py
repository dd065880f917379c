"""Measure warps: published pairs, the peers on the bunny, made-up pairs, and awkward inputs of any size.

python benchmarks/warps.py --data DIR [--part published peers made-up awkward memory postures nuclei]
"""

import argparse
import json
import re
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.cases import random_motion
from sinkhorn_cpd.bench.contenders import registered
from sinkhorn_cpd.bench.shapes import made_up_nuclei, made_up_shape
from sinkhorn_cpd.bench.tables import Table, figure
from sinkhorn_cpd.bench.warps import Deformed, errors, made_up_warp, run_warps, warp_cases, warp_table
from sinkhorn_cpd.cloud import Array
from sinkhorn_cpd.geometry.surface_graph import SurfaceGraph

OURS = partial(registered, model="nonrigid")
PUBLISHED = "def_3", "def_5", "noise_4", "outlier_3", "occlusion_4", "bunny", "face", "armadillo", "keypoints"
AWKWARD = (
    *("copy", "resampled", "uneven copy", "uneven target", "far stray", "duplicates", "source of 1 %"),
    *("target of 1 %", "thin", "rod", "wire", "volume", "grid"),
)


def show(table: Table) -> None:
    rule = ["---", *["--:"] * (len(table[0]) - 1)]
    print("\n".join(f"| {' | '.join(row)} |" for row in [table[0], rule, *table[1:]]), "\n", flush=True)


def accuracy(folders: list[Path], only: tuple[str, ...], trials: int, models: list[str]) -> None:
    contenders = {model: partial(registered, model=model) for model in models}
    show(warp_table(run_warps(warp_cases(folders, only, trials), contenders)[0]))


def peer(name: str, source: Array, target: Array, patience: float) -> tuple[Array, float, bool]:
    """Return the moved source, the seconds and whether the peer had finished, on its own defaults."""
    latest: list[Any] = [source]

    def watch(transformation: Any = None, **state: Any) -> None:
        latest[0] = state["Y"] if transformation is None else transformation
        if time.perf_counter() - started > patience:
            raise TimeoutError

    module = __import__("probreg.cpd" if name == "probreg" else name)
    started, finished = time.perf_counter(), True
    try:
        if name == "probreg":
            module.cpd.registration_cpd(source, target, "nonrigid", callbacks=[watch])
        else:
            module.DeformableRegistration(X=target, Y=source).register(watch)
    except TimeoutError:
        finished = False
    seconds = time.perf_counter() - started
    return latest[0].transform(source) if hasattr(latest[0], "transform") else latest[0], seconds, finished


def peers(data: Path, names: list[str], patience: float) -> None:
    """The peers cannot turn the bunny 93°, so they get its true similarity pose, at unit radius."""
    (case,) = warp_cases([data / "nonrigid"], ["bunny"])
    source, target, truth = case.load()
    OURS(source, target)
    started = time.perf_counter()
    moved = OURS(source, target).transform(source)
    ours = time.perf_counter() - started
    table = [["method", "error %", "seconds", "times ours"]]
    table.append(
        ["ours, from the pose as stored", figure(errors(moved, truth)["percent"]), figure(ours), "1"]
    )
    posed = sc.fit(source, truth, model="similarity").transform(source)
    clouds = [
        (points - truth.mean(axis=0)) / truth.std(axis=0).dot(truth.std(axis=0)) ** 0.5
        for points in (posed, target, truth)
    ]
    for name in names:
        moved, seconds, finished = peer(name, *clouds[:2], patience)
        over = "" if finished else "over "
        cells = (
            figure(errors(moved, clouds[2])["percent"]),
            over + figure(seconds),
            over + figure(seconds / ours),
        )
        table.append([name, *cells])
    show(table)


def awkward_pair(kind: str, count: int) -> Deformed:
    """Return a shape with a warped and turned version of it."""
    rng, few = np.random.default_rng(2), max(count // 100, 60)
    source, other = made_up_shape(count, 5), None

    def uneven() -> Array:
        pool = made_up_shape(3 * count, 5, 1)
        return pool[np.argsort(rng.exponential(size=len(pool)) / np.exp(2 * pool[:, 0]))[:count]]

    if kind in ("resampled", "target of 1 %"):
        other = made_up_shape(count if kind == "resampled" else few, 5, 1)
    elif kind == "source of 1 %":
        source, other = made_up_shape(few, 5, 1), source
    elif kind.startswith("uneven"):
        source, other = (uneven(), None) if kind == "uneven copy" else (source, uneven())
    elif kind == "duplicates":
        source = source[rng.integers(0, max(count // 20, 60), count)]
    elif kind in ("thin", "rod"):
        source = source * ([1, 0.6, 0.01] if kind == "thin" else [1, 0.03, 0.03])
    elif kind == "wire":
        along = 9 * rng.random(count)
        source = np.column_stack([np.cos(along) * (1 + along / 9), np.sin(along), along / 6])
    elif kind == "volume":
        source = source * rng.random((count, 1)) ** (1 / 3)
    elif kind == "grid":
        x, y = np.mgrid[: (side := round(count**0.5)), :side].reshape(2, -1) / side
        source = np.column_stack([x, 0.8 * y, 0.15 * np.sin(5 * x) * np.cos(3 * y + 1)])
    warp, motion = made_up_warp(source, rng, 0.1), random_motion(rng, 0.5, 30)
    truth = motion(warp(source))
    target = truth if other is None else motion(warp(other))
    if kind == "far stray":
        source, target = np.vstack([source, [0, -1e5, 0]]), np.vstack([target, [1e6, 0, 0]])
    return Deformed(source, rng.permutation(target), truth)


def awkward(sizes: list[int]) -> None:
    OURS(*awkward_pair("resampled", 20_000)[:2])
    table = [["input", *(f"{size:,} points" for size in sizes)]]
    for kind in AWKWARD:
        table.append([kind])
        for size in sizes:
            source, target, truth = awkward_pair(kind, size)
            started = time.perf_counter()
            result = OURS(source, target)
            seconds, error = time.perf_counter() - started, errors(result.transform(source), truth)["percent"]
            table[-1].append(
                f"{seconds:.2f} s, {error:.2f} %" + f", {result.verdict}" * (result.verdict != "good")
            )
    show(table)


def postures(folder: Path) -> None:
    """The geodesic error on FAUST's meshes, as in work on shape matching: ×100, over the root of the area."""
    table = [["pair", "geodesic error", "verdict"]]
    found = []
    for case in json.loads((folder / "cases.json").read_text()):
        if re.fullmatch(r"(person|people)-.*-mesh", case["name"]):
            result = OURS(folder / case["source"], folder / case["target"])
            start, end = np.load(folder / case["probes"]).astype(float)
            scan = sc.prepare(folder / case["target"])
            surface, frame = SurfaceGraph.of(scan), sc.Linear(scan.frame)
            got, true = (surface.tree.query(frame(points))[1] for points in (result.transform(start), end))
            found.append(100 * surface.geodesics(true)[np.arange(len(got)), got].mean() / surface.size)
            table.append([case["name"], figure(found[-1]), result.verdict])
    show([*table, ["mean", figure(float(np.mean(found))), ""]])


def nuclei(trials: int = 5) -> None:
    """3,000 nuclei, bent by 8 µm, with 30 % missing on each side."""
    counts = np.zeros(3)
    for trial in range(trials):
        source, target, partners = made_up_nuclei(trial)
        rows = OURS(source, target).correspondences(one_to_one=True).rows
        counts += [np.sum((rows == partners) & (rows >= 0)), np.sum(rows >= 0), np.sum(partners >= 0)]
    true, found = counts[0] / counts[1:]
    print(f"Nuclei: {true:.1%} of the pairs are true, and {found:.1%} of the true pairs are found.\n")


def memory() -> None:
    """A process of its own fits and warps two million points, and reports its peak."""
    script = (
        "import time, numpy as np, warps; source, target, truth = warps.awkward_pair('copy', 2_000_000);"
        "started = time.perf_counter(); moved = warps.OURS(source, target).transform(source);"
        "print(time.perf_counter() - started, warps.errors(moved, truth)['percent'],"
        "open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parent)
    seconds, error, peak = map(float, output.split())
    print(f"Two million points: {seconds:.1f} s, an error of {error:.3f} %, at most {peak / 1024:.0f} MB.\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, required=True, help="holds nonrigid, lung-copd and chui-rangarajan"
    )
    parser.add_argument("--part", nargs="+", default=["published", "peers", "made-up", "awkward", "memory"])
    parser.add_argument("--models", nargs="+", default=["nonrigid"])
    parser.add_argument("--peers", nargs="+", default=["biocpd", "pycpd", "probreg"])
    parser.add_argument("--patience", type=float, default=20, help="seconds after which a peer is stopped")
    parser.add_argument("--sizes", nargs="+", type=int, default=[100, 10_000, 1_000_000])
    options = parser.parse_args()
    warnings.simplefilter("ignore", sc.RegistrationWarning)
    folders = [options.data / name for name in ("chui-rangarajan", "nonrigid", "lung-copd")]
    parts: dict[str, Callable[[], None]] = {
        "published": partial(accuracy, folders, PUBLISHED, 20, options.models),
        "peers": partial(peers, options.data, options.peers, options.patience),
        "made-up": partial(accuracy, [], (), 8, options.models),
        "awkward": partial(awkward, options.sizes),
        "memory": memory,
        "postures": partial(postures, options.data / "field" / "bodies"),
        "nuclei": nuclei,
    }
    for name in options.part:
        parts[name]()


if __name__ == "__main__":
    main()
