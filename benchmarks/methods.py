"""Each method beside the independent implementations of it, as Markdown tables.

Our times are those of the whole call, with its checks and its verdict, on default settings. The peers get
the lengths that suit each set. The part `baselines` runs only if `--only` names it.
"""

import argparse
import csv
import json
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import method_peers as peers
import numpy as np
from common import table

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.baselines import BASELINES
from sinkhorn_cpd.bench.bunny import bunny_cases
from sinkhorn_cpd.bench.cases import Trial, direction, random_motion
from sinkhorn_cpd.bench.modelnet import modelnet_cases
from sinkhorn_cpd.inputs import scan_pair
from sinkhorn_cpd.metrics import rotation_error
from sinkhorn_cpd.problem import state_problem
from sinkhorn_cpd.recipes import METHODS

PEERS: dict[str, dict[str, Callable[..., Any]]] = {
    **{
        name: {"small_gicp": partial(peers.small_gicp_icp, name), "Open3D": partial(peers.open3d_icp, name)}
        for name in ("icp", "icp-plane", "gicp")
    },
    "filterreg": {"probreg": peers.probreg_filterreg},
    "fgr": {"Open3D": partial(peers.open3d_features, "fgr")},
    "ransac": {"Open3D": partial(peers.open3d_features, "ransac")},
}


def measure(call: Callable[..., Any], trials: Sequence[Trial], warm: bool = True) -> tuple[float, str, float]:
    """Return the median rotation error, the count within 5°, and the median milliseconds."""
    if warm:
        call(trials[0].source, trials[0].target)
    errors, times = [], []
    for trial in trials:
        started = time.perf_counter()
        found = call(trial.source, trial.target)
        times.append(1000 * (time.perf_counter() - started))
        errors.append(rotation_error(found, trial.truth))
    return float(np.median(errors)), f"{sum(e < 5 for e in errors)}/{len(trials)}", float(np.median(times))


def beside(
    name: str, ours: Callable[..., Any], others: dict[str, Any], trials: Sequence[Trial], warm: bool = True
) -> Iterable[list[Any]]:
    own = measure(ours, trials)
    for peer, call in others.items():
        other = measure(call, trials, warm)
        yield [name, *own, peer, *other, other[2] / own[2]]


BESIDE = ["Method", "RE °", "< 5°", "ms", "Peer", "RE °", "< 5°", "ms", "Times as fast"]


def range_scans(data: Path) -> list[Trial]:
    """Well-overlapping pairs, 10° and 3 mm from the truth."""
    rng, trials = np.random.default_rng(0), []
    for folder in (data / "stanford-bunny", data / "stanford-dragon-stand"):
        for pair in [
            pair for pair in json.loads((folder / "pairs.json").read_text()) if pair["overlap"] > 0.6
        ][-4:]:
            source, target = (sc.read(folder / pair[side]).points for side in ("source", "target"))
            source, motion = sc.Linear(np.array(pair["matrix"]))(source), random_motion(rng, 0.003, 10)
            centre = sc.Linear.from_parts(np.eye(3), source.mean(axis=0))
            truth = centre @ motion @ centre.inverse()
            trials.append(Trial(truth.inverse()(source), target, truth.matrix))
    return trials


def paper_trials(data: Path, count: int) -> list[Trial]:
    cases = bunny_cases(data / "paper-bunny", axes=["noise"], trials=count)
    return [case.load() for case in cases if case.labels["level"] == 0.02]


def unjudged(source: np.ndarray, target: np.ndarray, method: str, init: np.ndarray | None) -> sc.Linear:
    """Do what `register` does, but for the verdict, which no peer gives."""
    problem = state_problem(*scan_pair(source, target), init=init)
    return problem.in_input_frames(METHODS[method]().run(problem).pose)


def clouds(title: str, trials: list[Trial], voxel: float, guess: np.ndarray | None = None) -> None:
    rows: list[list[Any]] = []
    for name, method in METHODS.items():
        if "rigid" not in method.models or method.dimensions == (2,):
            continue
        options = {"method": name, "init": None if name in ("fgr", "ransac", "teaser") else guess}
        ours = partial(sc.register, **options)
        others = {peer: partial(call, voxel=voxel, guess=guess) for peer, call in PEERS.get(name, {}).items()}
        slow = name == "filterreg" and guess is not None  # probreg then takes seconds
        some = trials[:2] if slow else trials
        bare = measure(partial(unjudged, **options), some)[2]
        found = list(beside(name, ours, others, some, not slow)) or [[name, *measure(ours, some), *[""] * 5]]
        rows += [[*row[:4], bare, *row[4:]] for row in found]
    table(title, [*BESIDE[:4], "ms, no verdict", *BESIDE[4:]], rows)


def bunny(data: Path) -> None:
    clouds("The paper's bunny, 3,000 points", paper_trials(data, 20), 0.05)


def cad(data: Path) -> None:
    trials = [case.load() for case in modelnet_cases(data / "cad-shapes")]
    clouds("CAD shapes, 2,048 points", trials, 0.05)


def scans(data: Path) -> None:
    clouds("Range scans, about 40,000 points, from a guess", range_scans(data), 0.003, np.eye(4))


def dense(data: Path) -> None:
    """The peers that hold the whole matrix take seconds, and so get one pair."""
    trials = paper_trials(data, 1)
    cpd = partial(sc.register, method="cpd")
    rows = list(beside("cpd", cpd, {"probreg": peers.probreg_cpd, "pycpd": peers.pycpd_cpd}, trials, False))
    gmm = {"probreg": partial(peers.probreg_gmm, voxel=0.05, guess=None)}
    rows += beside("gmm", partial(sc.register, method="gmm"), gmm, trials, False)
    fewer = [Trial(trial.source[::3], trial.target[::3], trial.truth) for trial in trials]
    robot = partial(sc.register, **BASELINES[-1])
    rows += beside("robot, 1,000 points", robot, {"POT": peers.pot_robot}, fewer, False)
    table("Dense peers, on one pair of the paper's bunny", BESIDE, rows)


def paired_trials(count: int, outliers: float, trials: int) -> list[Trial]:
    """Points in the unit cube with noise of 0.01, and false targets in a ball of radius 5."""
    rng, made = np.random.default_rng(0), []
    for _ in range(trials):
        source, truth = rng.random((count, 3)), random_motion(rng, 1)
        target, false = truth(source) + rng.normal(0, 0.01, source.shape), round(outliers * count)
        target[rng.permutation(count)[:false]] = 5 * direction(rng, false) * np.cbrt(rng.random((false, 1)))
        made.append(Trial(source, target, truth.matrix))
    return made


def paired(_: Path) -> None:
    rows = []
    for count, trials in ((1000, 20), (1_000_000, 3)):
        rows += beside(
            f"least-squares, {count:,}", sc.fit, {"Open3D": peers.open3d_fit}, paired_trials(count, 0, trials)
        )
    ransac = partial(sc.fit, method="ransac", noise_bound=0.05)
    for share in (0.5, 0.95):
        rows += beside(
            f"ransac, {share:.0%} false",
            ransac,
            {"Open3D": peers.open3d_ransac},
            paired_trials(1000, share, 20),
        )
    table("Paired rows", BESIDE, rows)
    rows = []
    for name, share in (("teaser", 0.99), ("ransac", 0.95), ("gnc", 0.8), ("irls", 0.4)):
        trials, call = paired_trials(1000, share, 100), partial(sc.fit, method=name)
        rows.append(
            [name, f"{share:.0%}", *measure(partial(call, noise_bound=0.05), trials), *measure(call, trials)]
        )
    table(
        "1,000 pairs, with the noise bound given and estimated", ["Method", "False", *BESIDE[1:4] * 2], rows
    )


def certified(_: Path) -> None:
    """Random targets that are points, lines and planes; the last mix is one equation above the least."""
    rng, rows = np.random.default_rng(0), []
    for counts in ((10, 0, 0), (0, 10, 0), (0, 0, 20), (3, 3, 3), (0, 0, 7)):
        kinds, cells = np.repeat([0, 1, 2], counts)[:, None], []
        for noise in (0.0, 0.01, 0.3):
            proofs = 0
            for _trial in range(100):
                source, vectors, slides = (rng.normal(size=(len(kinds), 3)) for _part in range(3))
                slides = np.where(kinds == 1, vectors * slides[:, :1], np.cross(vectors, slides)) * (
                    kinds > 0
                )
                target = random_motion(rng, 1)(source) + slides + rng.normal(0, noise, source.shape)
                result = sc.fit(
                    source, target, "sdp", directions=vectors * (kinds == 1), normals=vectors * (kinds == 2)
                )
                proofs += bool(result.certificate and result.certificate.certified)
            cells.append(f"{proofs}/100")
        rows.append([", ".join(map(str, counts)), *cells])
    table("Certified by `sdp`", ["Points, lines, planes", "No noise", "Noise 0.01", "Noise 0.3"], rows)


def baselines(data: Path) -> None:
    published, cells = defaultdict(list), defaultdict(list)
    with (data / "paper-bunny" / "published.csv").open() as stream:
        for row in csv.DictReader(stream):
            name = row["method"].replace("SinkhornCPD_tau1.0", "sinkhorn-cpd").lower().rstrip("+")
            published[name, row["axis"], float(row["level"])].append(float(row["rre"]))
    for case in bunny_cases(data / "paper-bunny"):
        cells[case.labels["axis"], case.labels["level"]].append(case.load())

    columns = [{"method": sc.SinkhornCPD()}, *BASELINES]

    def row(options: dict[str, Any]) -> list[Any]:
        name = options["method"].name
        ours = np.array([measure(partial(sc.register, **options), one, False)[0] for one in cells.values()])
        theirs = np.array([np.median(published[name, *key]) for key in cells])
        counts = (
            (ours < 0.9 * theirs).sum(),
            (abs(ours / theirs - 1) <= 0.1).sum(),
            (ours > 1.1 * theirs).sum(),
        )
        return [name, float(np.median(ours)), float(np.median(theirs)), *map(str, counts)]

    header = ["Method", "Ours, °", "Published, °", "Levels lower", "Within 10 %", "Higher"]
    table("The paper's comparison", header, map(row, columns))


def closing(data: Path) -> None:
    """The methods that match descriptors, as they are and as published: without the ICP at the end."""
    sets = {
        "Bunny": paper_trials(data, 20),
        "CAD shapes": [case.load() for case in modelnet_cases(data / "cad-shapes")],
        "Range scans": range_scans(data),
    }
    rows = []
    for title, trials in sets.items():
        for recipe in (sc.FGR, sc.Teaser, sc.RANSAC):
            calls = (partial(sc.register, method=recipe(refine=refine)) for refine in (True, False))
            rows.append(
                [title, recipe.name, *(x for call in calls for x in measure(call, trials, False)[:2])]
            )
    header = ["Pairs", "Method", "RE ° with ICP", "< 5°", "RE ° without", "< 5°"]
    table("With and without the closing ICP", header, rows)


PARTS = {part.__name__: part for part in (bunny, cad, scans, dense, closing, paired, certified, baselines)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of research data sets")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS)[:-1])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in arguments.only:
        PARTS[part](arguments.data)
