"""`register` on its defaults, and Sinkhorn-CPD alone, beside the peers, as Markdown tables."""

import argparse
import csv
import subprocess
import sys
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import peers
from common import peak_megabytes, table

import sinkhorn_cpd as sc
from sinkhorn_cpd import metrics
from sinkhorn_cpd.bench.bunny import bunny_cases
from sinkhorn_cpd.bench.cases import Case, Trial, generator, random_motion
from sinkhorn_cpd.bench.modelnet import modelnet_cases
from sinkhorn_cpd.bench.scans import scan_cases

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from oracle import dense_sinkhorn_cpd
from scenes import terrain

Call = Callable[[np.ndarray, np.ndarray], Any]
HEADER = "Pairs", "Recall, %", "Median RE of successes, °", "Mean RE, °", "Median ms"


class Run(NamedTuple):
    right: bool
    re: float
    te: float
    ms: float
    verdict: str


def run(call: Call, cases: Sequence[Case], warm: bool = True) -> list[Run]:
    runs = []
    for case in [cases[0]] * warm + list(cases):
        trial = case.load()
        started = time.perf_counter()
        found = call(trial.source, trial.target)
        milliseconds = 1000 * (time.perf_counter() - started)
        turn = metrics.rotation_error(found, trial.truth)
        shift = metrics.translation_error(found, trial.truth, trial.origin)
        right = turn < case.limits[0] and shift < case.limits[1]
        runs.append(Run(right, turn, shift, milliseconds, getattr(found, "verdict", "")))
    return runs[warm:]


def summary(runs: list[Run]) -> list[Any]:
    right, turns, _, milliseconds = np.array([row[:4] for row in runs]).T
    median = np.median(turns[right > 0]) if right.any() else np.nan
    return [str(len(runs)), f"{100 * right.mean():.1f}", median, turns.mean(), np.median(milliseconds)]


def drawn(cases: list[Case], most: int, seed: int) -> list[Case]:
    return [cases[row] for row in np.sort(generator(seed, "drawn").permutation(len(cases))[:most])]


def sets(data: Path, seed: int) -> Iterator[tuple[str, list[Case], float]]:
    """Yield each set's name, its cases and the voxel size that suits the peer."""
    yield "paper's bunny", bunny_cases(data / "paper-bunny"), 0.05
    yield "paper's bunny, turned", bunny_cases(data / "paper-bunny", random_orientation=True, seed=seed), 0.05
    scans = partial(scan_cases, seed=seed)
    folders = "stanford-bunny", "stanford-dragon-stand"
    yield "Stanford", [case for name in folders for case in scans(data / name, min_overlap=0.3)], 0.003
    for name in ("3DMatch", "3DLoMatch"):
        yield name, scans(data / "3dmatch", benchmark=name, pairs=300), 0.05
    yield "CAD shapes", modelnet_cases(data / "cad-shapes", trials=5, seed=seed), 0.05
    yield "KITTI", scans(data / "kitti", random_orientation=False), 0.3


def unrelated(data: Path, seed: int) -> list[Case]:
    """Pairs of fragments of different scenes, and pairs of different CAD shapes."""

    def load(*paths: Path) -> Trial:
        return Trial(sc.read(paths[0]).points, sc.read(paths[1]).points, np.eye(4))

    rooms, shapes = sorted(data.glob("3dmatch/*/*.ply")), sorted(data.glob("cad-shapes/*.npy"))
    groups = (
        [(a, b) for a in rooms for b in rooms if a.parent != b.parent],
        [(a, b) for a in shapes for b in shapes if a != b],
    )
    cases = ([Case({}, partial(load, *pair), (0, 0)) for pair in group] for group in groups)
    return [case for group in cases for case in drawn(group, 100, seed)]


def search(data: Path, most: int, seed: int, names: list[str]) -> None:
    verdicts: dict[str, Counter] = {}

    def rows() -> Iterator[list[Any]]:
        for name, cases, voxel in sets(data, seed):
            if not names or name in names:
                cases = drawn(cases, most, seed)
                ours, theirs = run(sc.register, cases), run(partial(peers.kiss_gicp, voxel=voxel), cases)
                verdicts[name] = Counter((row.verdict, row.right) for row in ours)
                yield [name, "ours", *summary(ours), f"{summary(theirs)[-1] / summary(ours)[-1]:.1f}×"]
                yield ["", "KISS+GICP", *summary(theirs), ""]

    table("From any pose", ("Set", "Method", *HEADER, "Speed"), rows())
    if not names or "unrelated" in names:
        ours = run(sc.register, drawn(unrelated(data, seed), most, seed))
        verdicts["unrelated"] = Counter((row.verdict, False) for row in ours)
    verdicts["all"] = sum(verdicts.values(), Counter())
    words = "good", "ambiguous", "failed"
    table(
        "Verdicts: right poses / wrong poses",
        ("Set", *words),
        ([name, *(f"{seen[w, True]} / {seen[w, False]}" for w in words)] for name, seen in verdicts.items()),
    )


def guess(data: Path, seed: int) -> None:
    """Start each KITTI pair 0.36 m and 1° from its reference."""

    def displaced(case: Case) -> Trial:
        trial, rng = case.load(), generator(seed, case.labels)
        miss = random_motion(rng, 1.0, 1.0)
        start = sc.Linear.from_parts(miss.linear, 0.36 * miss.translation / np.linalg.norm(miss.translation))
        start = start @ sc.Linear(trial.truth)
        return Trial(
            start(trial.source), trial.target, trial.truth @ start.inverse().matrix, start.translation
        )

    cases = [
        Case({}, partial(displaced, case)) for case in scan_cases(data / "kitti", random_orientation=False)
    ]
    calls = {
        "ours": partial(sc.register, init=np.eye(4)),
        "small_gicp": partial(peers.gicp, cell=0.25, reach=1.0, guess=np.eye(4)),
    }
    runs = {
        name: np.array([row[1:4] for row in run(call, cases)]) * (1, 1000, 1) for name, call in calls.items()
    }
    header = "Method", "Median RE, °", "Median shift, mm", "Median ms", "Largest shift, mm"
    table("KITTI from a guess", header, ([name, *np.median(r, 0), r[:, 1].max()] for name, r in runs.items()))


def paper_call(source: np.ndarray, target: np.ndarray, call: Any = sc.sinkhorn_cpd, **options: Any) -> Any:
    return sc.Linear.from_parts(*call(source, target, **options)[:2])


def paper(data: Path, most: int, seed: int) -> None:
    cases = bunny_cases(data / "paper-bunny", trials=max(most // 27, 1))
    published = {}
    with (data / "paper-bunny" / "published.csv").open() as file:
        for row in csv.DictReader(file):
            published[row["method"], row["axis"], float(row["level"]), int(row["trial"])] = float(row["rre"])

    def against(runs: list[Run], column: str) -> str:
        cells = defaultdict(list)
        for case, row in zip(cases, runs, strict=True):
            cells[case.labels["axis"], case.labels["level"]].append(
                (row.re, published[column, *case.labels.values()])
            )
        ratios = [np.divide(*np.median(pairs, axis=0)) for pairs in cells.values()]
        return f"{min(ratios):.2f} to {max(ratios):.2f}"

    def rows() -> Iterator[list[Any]]:
        for name, call, column in (
            ("`sinkhorn_cpd`", paper_call, "SinkhornCPD_tau1.0"),
            ("`sinkhorn_cpd(tau_y=0.1)`", partial(paper_call, tau_y=0.1), "SinkhornCPD_tau0.1"),
            (
                '`register(method="sinkhorn-cpd")`',
                partial(sc.register, method="sinkhorn-cpd"),
                "SinkhornCPD_tau1.0",
            ),
        ):
            runs = run(call, cases)
            yield [name, *summary(runs), against(runs, column)]
        yield ["small_gicp", *summary(run(partial(peers.gicp, cell=0.025, reach=0.5), cases)), ""]
        yield ["probreg FilterReg", *summary(run(peers.filterreg, drawn(cases, 108, seed))), ""]
        few = drawn(cases, max(most // 60, 1), seed)
        yield ["dense float64", *summary(run(partial(paper_call, call=dense_sinkhorn_cpd), few, False)), ""]
        yield ["`sinkhorn_cpd` on those pairs", *summary(run(paper_call, few)), ""]

    table("Sinkhorn-CPD alone", ("Call", *HEADER, "Cell medians / published"), rows())


def survey(count: int) -> Trial:
    """Two surveys of 200 m of hills that share four fifths of their ground, in a random pose."""
    rng = np.random.default_rng(0)
    truth, step = random_motion(rng, 100.0), min(count, 100_000)
    source, target = np.empty((2, count, 3))
    for start in range(0, count, step):
        source[start : start + step] = terrain(rng, step, (0, 0), (200, 200), 0.03)
        target[start : start + step] = truth(terrain(rng, step, (40, 0), (240, 200), 0.03))
    return Trial(source, target, truth.matrix)


def one_large(name: str, count: int) -> None:
    """Print the milliseconds, the error and the whole process's peak megabytes."""
    call = {
        "ours": sc.register,
        "sinkhorn-cpd": lambda *pair: sc.register(*pair, method=sc.SinkhornCPD(sigma=2.0), init=trial.truth),
        "KISS+GICP": partial(peers.kiss_gicp, voxel=1.5),
    }[name]
    trial, seconds = survey(count), []
    for _ in range(4):
        started = time.perf_counter()
        pose = np.array(getattr(found := call(trial.source, trial.target), "matrix", found))
        seconds.append(time.perf_counter() - started)
        del found
    print("", 1000 * np.median(seconds[1:]), metrics.rotation_error(pose, trial.truth), peak_megabytes())


def large() -> None:
    def row(name: str, count: int) -> list[Any]:
        code = f"import rigid; rigid.one_large({name!r}, {count})"
        done = subprocess.check_output(
            [sys.executable, "-W", "ignore", "-c", code], cwd=Path(__file__).parent
        )
        return [f"{count:,}", name, *map(float, done.split()[-3:])]

    jobs = [("ours", 10**power) for power in (5, 6, 7)] + [("KISS+GICP", 10**6), ("sinkhorn-cpd", 10**6)]
    table("Large surveys", ("Points each", "Method", "ms", "RE, °", "Peak MB"), (row(*job) for job in jobs))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=["search", "guess", "paper", "large"])
    parser.add_argument("--sets", nargs="+", default=[], help="of the search; by default all")
    parser.add_argument("--most", type=int, default=540, help="the most pairs of one set")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    parts = {
        "search": partial(search, given.data, given.most, given.seed, given.sets),
        "guess": partial(guess, given.data, given.seed),
        "large": large,
        "paper": partial(paper, given.data, given.most, given.seed),
    }
    for part in given.only or parts:
        parts[part]()
