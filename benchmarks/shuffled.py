"""Merge random subsets of real scans in random order, and count the wrong poses in "good" results.

python benchmarks/shuffled.py --data DIR [--merges 100]

Each set keeps its random poses and its working unit from merge to merge, so that a pair is measured once.
"""

import argparse
import json
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from common import table
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.cases import generator, random_motion
from sinkhorn_cpd.geometry.scan import Scan
from sinkhorn_cpd.multiway import view_graph
from sinkhorn_cpd.multiway.pairwise import Measurement, PairTask, measure_pair

SIZES = 6, 12  # scans in a merge
FRAGMENTS = 14  # consecutive ones of a room, from which merges draw
SAME_GUESS = 0.03  # in radii and radians


class Pool(NamedTuple):
    """Prepared scans, their true poses, and the degrees and the distance beyond which a pose is wrong."""

    name: str
    scans: list[Scan]
    truths: list[np.ndarray]
    limits: tuple[float, float]


def pools(data: Path, seed: int) -> Iterator[Pool]:
    for name in ("stanford-bunny", "stanford-dragon-stand"):
        poses = json.loads((data / name / "poses.json").read_text())
        yield _pool(
            name, {data / name / file: np.array(pose) for file, pose in poses.items()}, (5, 0.01), seed
        )
    listed = json.loads((data / "3dmatch/pairs.json").read_text())
    for name in sorted({pair["source"].split("/")[0] for pair in listed}):
        poses = _room_poses([pair for pair in listed if pair["source"].startswith(name)])
        files = sorted(poses, key=lambda file: (len(file), file))
        files = files[generator(seed, name).integers(len(files) - FRAGMENTS) :][:FRAGMENTS]
        yield _pool(name, {data / "3dmatch" / file: poses[file] for file in files}, (15, 0.3), seed)


def _room_poses(pairs: list[dict[str, Any]]) -> dict[str, np.ndarray]:
    """Chain the listed motions along the pairs that overlap most."""
    files = sorted({pair[end] for pair in pairs for end in ("source", "target")})
    costs, motions = np.zeros((len(files),) * 2), {}
    for pair in pairs:
        i, j = files.index(pair["source"]), files.index(pair["target"])
        costs[i, j] = 2 - pair["overlap"]
        motions[i, j], motions[j, i] = np.array(pair["matrix"]), np.linalg.inv(pair["matrix"])
    first = int(np.count_nonzero(costs + costs.T, axis=0).argmax())
    order, parents = breadth_first_order(minimum_spanning_tree(costs), first, directed=False)
    poses = {first: np.eye(4)}
    for scan in order[1:]:
        poses[scan] = poses[parents[scan]] @ motions[scan, parents[scan]]
    return {files[scan]: pose for scan, pose in poses.items()}


def _pool(name: str, poses: dict[Path, np.ndarray], limits: tuple[float, float], seed: int) -> Pool:
    rng = generator(seed, name)
    motions = [random_motion(rng, 10 * limits[1]) for _ in poses]
    scans = [Scan.of(motion(sc.read(file).points)) for file, motion in zip(poses, motions, strict=True)]
    unit = float(np.median([scan.unit for scan in scans]))
    truths = [pose @ motion.inverse().matrix for pose, motion in zip(poses.values(), motions, strict=True)]
    return Pool(name, [scan.in_unit(unit) for scan in scans], truths, limits)


def merges(pool: Pool, count: int, seed: int, known: Any = None) -> Iterator[tuple[list[int], sc.ManyResult]]:
    """Yield the scans drawn, and their merge."""
    rng, places = generator(seed, f"{pool.name} merges"), {id(s): k for k, s in enumerate(pool.scans)}
    known = defaultdict(list) if known is None else known

    def remembered(task: PairTask) -> Measurement:
        earlier = known[places[id(task.source.data)], places[id(task.target.data)], task.effort]
        for guess, found in earlier:
            if guess is task.guess or (np.ndim(guess) == np.ndim(task.guess) and _near(guess, task.guess)):
                return found
        earlier.append((task.guess, measure_pair(task)))
        return earlier[-1][1]

    unit = property(lambda _: pool.scans[0].unit, lambda *_: None)
    with (
        mock.patch.object(view_graph, "measure_pair", remembered),
        mock.patch.object(view_graph.ViewGraph, "unit", unit, create=True),
    ):
        for _ in range(count):
            size = rng.integers(SIZES[0], min(SIZES[1], len(pool.scans) - 1), endpoint=True)
            drawn = rng.permutation(len(pool.scans))[:size].tolist()
            yield drawn, sc.register_many([pool.scans[k] for k in drawn], workers=1)


def _near(one: Any, other: Any) -> bool:
    return abs(one - other).max() < SAME_GUESS


def misplaced(pool: Pool, drawn: list[int], poses: list[np.ndarray | None]) -> int:
    """Count the placed scans that are wrong, in the frame of the scan that leaves the fewest so."""
    placed = {k: pose for k, pose in zip(drawn, poses, strict=True) if pose is not None}

    def wrong(scan: int, anchor: int) -> bool:
        found, true = (np.linalg.inv(of[anchor]) @ of[scan] for of in (placed, pool.truths))
        gap = np.linalg.norm((found - true) @ [*pool.scans[scan].centre, 1])
        return bool(sc.metrics.rotation_error(found, true) > pool.limits[0] or gap > pool.limits[1])

    return min((sum(wrong(scan, anchor) for scan in placed) for anchor in placed), default=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--merges", type=int, default=100, help="in all, rounded up to as many of each set")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", sc.RegistrationWarning)
    sets, rows = list(pools(arguments.data, arguments.seed)), []
    for pool in sets:
        counts: Counter[str] = Counter()
        for drawn, result in merges(pool, -(-arguments.merges // len(sets)), arguments.seed):
            good, wrong = result.verdict == "good", misplaced(pool, drawn, result.poses) > 0
            counts.update({"merges": 1, "scans": len(drawn), "placed": len(drawn) - len(result.unplaced)})
            counts.update({"good": +good, "wrong, in doubt": +(wrong and not good)})
            counts.update({"wrong and good": +(wrong and good)})
        rows.append([pool.name, *counts.values()])
    table("Shuffled merges with scans left out", ["set", *counts], rows)


if __name__ == "__main__":
    main()
