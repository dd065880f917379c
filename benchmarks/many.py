"""Many scans beside Open3D's all-pairs RANSAC and pose graph, and how batches scale.

python benchmarks/many.py --data DIR [--only objects rooms ...]
"""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from common import peak_megabytes, table
from scipy.spatial.transform import Rotation

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.cases import generator, random_motion
from sinkhorn_cpd.bench.scans import scan_cases
from sinkhorn_cpd.bench.shapes import made_up_site
from sinkhorn_cpd.jobs.folders import cloud_files

Poses = list[np.ndarray | None]
OBJECT_VOXEL = 0.003


def timed(function: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    started = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - started


def open3d_multiway(scans: list[np.ndarray], voxel: float) -> Poses:
    """Describe each scan once, run RANSAC and ICP on all pairs, and optimise the pose graph.

    Open3D's tutorial takes its first poses from the scans' order. These have none, so the tree of the best
    fitting pairs stands in for it.
    """
    import open3d as o3d
    from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

    o3d.utility.set_verbosity_level(o3d.utility.VerbosityLevel.Error)
    o3d.utility.random.seed(0)
    reg, within, reach = o3d.pipelines.registration, o3d.geometry.KDTreeSearchParamHybrid, 1.5 * voxel
    clouds = [o3d.geometry.PointCloud(o3d.utility.Vector3dVector(s)).voxel_down_sample(voxel) for s in scans]
    for cloud in clouds:
        cloud.estimate_normals(within(2 * voxel, 30))
    features = [reg.compute_fpfh_feature(cloud, within(5 * voxel, 100)) for cloud in clouds]
    checks = [
        reg.CorrespondenceCheckerBasedOnEdgeLength(0.9),
        reg.CorrespondenceCheckerBasedOnDistance(reach),
    ]
    motions, costs = {}, np.zeros((len(scans),) * 2)
    for i, j in itertools.combinations(range(len(scans)), 2):
        coarse = reg.registration_ransac_based_on_feature_matching(
            *(clouds[i], clouds[j], features[i], features[j], True, reach),
            *(reg.TransformationEstimationPointToPoint(False), 3, checks),
            reg.RANSACConvergenceCriteria(100_000, 0.999),
        )
        fine = reg.registration_icp(
            clouds[i], clouds[j], voxel, coarse.transformation, reg.TransformationEstimationPointToPlane()
        )
        motions[i, j], motions[j, i] = fine.transformation, np.linalg.inv(fine.transformation)
        costs[i, j] = 2 - fine.fitness
    order, parents = breadth_first_order(minimum_spanning_tree(costs), 0, directed=False)
    poses, graph = {0: np.eye(4)}, reg.PoseGraph()
    for scan in order[1:]:
        poses[scan] = poses[parents[scan]] @ motions[scan, parents[scan]]
    graph.nodes.extend([reg.PoseGraphNode(poses[scan]) for scan in range(len(scans))])
    for i, j in zip(*np.nonzero(costs), strict=True):
        information = reg.get_information_matrix_from_point_clouds(clouds[i], clouds[j], voxel, motions[i, j])
        graph.edges.append(
            reg.PoseGraphEdge(i, j, motions[i, j], information, i != parents[j] and j != parents[i])
        )
    reg.global_optimization(
        graph,
        reg.GlobalOptimizationLevenbergMarquardt(),
        reg.GlobalOptimizationConvergenceCriteria(),
        reg.GlobalOptimizationOption(max_correspondence_distance=voxel, reference_node=0),
    )
    return [np.array(node.pose) for node in graph.nodes]


def degrees_off(poses: Poses, truths: Poses) -> list[float]:
    """Each true scan's rotation error in the frame of the first; 180 if it is unplaced."""
    known = [scan for scan, truth in enumerate(truths) if truth is not None]
    first = next((scan for scan in known if poses[scan] is not None), known[0])
    return [
        180.0
        if poses[scan] is None
        else sc.metrics.rotation_error(*(np.linalg.inv(of[first]) @ of[scan] for of in (poses, truths)))
        for scan in known
        if scan != first
    ]


def degrees_off_together(poses: Poses, truths: Poses) -> float:
    """The worst rotation error once all placed scans are turned as one to fit the true poses."""
    both = [(pose, truth) for pose, truth in zip(poses, truths, strict=True) if pose is not None]
    frames = Rotation.from_matrix(
        [truth[:3, :3] @ pose[:3, :3].T for pose, truth in both if truth is not None]
    )
    return np.degrees((frames.mean().inv() * frames).magnitude()).max()


def shuffled_object(data: Path, name: str, stranger: Path, seed: int) -> tuple[list[np.ndarray], Poses]:
    """An object's scans and one of another, in random order and poses, and their true poses."""
    rng, stored = generator(seed, name), json.loads((data / name / "poses.json").read_text())
    entries = [*((data / name / file, np.array(pose)) for file, pose in stored.items()), (stranger, None)]
    scans, truths = [], []
    for index in rng.permutation(len(entries)):
        (file, pose), motion = entries[index], random_motion(rng, 0.2)
        scans.append(motion(sc.read(file).points))
        truths.append(None if pose is None else pose @ motion.inverse().matrix)
    return scans, truths


def objects(data: Path) -> None:
    rows = []
    for name, other in itertools.permutations(("stanford-bunny", "stanford-dragon-stand")):
        scans, truths = shuffled_object(data, name, cloud_files(data / other)[0], 0)
        sc.register_many(scans[:4])
        open3d_multiway(scans[:2], OBJECT_VOXEL)
        result, ours = timed(sc.register_many, scans)
        theirs, peer = timed(open3d_multiway, scans, OBJECT_VOXEL)
        stranger = next(scan for scan, truth in enumerate(truths) if truth is None)
        for tool, poses, tried, seconds in (
            ("sinkhorn-cpd", result.poses, len(result.links), ours),
            ("Open3D", theirs, len(scans) * (len(scans) - 1) // 2, peer),
        ):
            errors = degrees_off_together(poses, truths), max(degrees_off(poses, truths))
            fate = "left out" if poses[stranger] is None else "placed"
            figures = *(f"{error:.2f}°" for error in errors), fate, f"{seconds:.2f} s"
            rows.append([name, tool, tried, *figures, f"{peer / seconds:.1f}×"])
    header = [
        "set",
        "tool",
        "pairs tried",
        "worst RE",
        "from the first scan",
        "other object",
        "time",
        "speed",
    ]
    table("Shuffled scans in random poses, with one of another object", header, rows)


def rooms(data: Path, drawn: int | None, wanted: str) -> None:
    folder, rows = data / "3dmatch", []
    listed = json.loads((folder / "pairs.json").read_text())
    for scene in sorted(name for name in {pair["source"].split("/")[0] for pair in listed} if wanted in name):
        rng, files = generator(0, scene), cloud_files(folder / scene)
        names = [f"{scene}/{files[index].name}" for index in rng.permutation(len(files))]
        motions = {name: random_motion(rng, 2.0) for name in names}
        scans = {name: motions[name](sc.read(folder / name).points) for name in names}
        pairs = [pair for pair in listed if pair["source"] in scans]
        pairs = [pairs[index] for index in rng.permutation(len(pairs))[:drawn]]
        result, seconds = timed(sc.register_many, scans.values())
        ends = [(names.index(pair["source"]), names.index(pair["target"])) for pair in pairs]
        alone = sc.register_batch([(scans[pair["source"]], scans[pair["target"]]) for pair in pairs])
        matrices = [[between(groups, *end) for end in ends] for groups in (result.groups[:1], result.groups)]
        hits = np.array(
            [
                [satisfied(pair, matrix, motions) for pair, matrix in zip(pairs, way, strict=True)]
                for way in (*matrices, [found.matrix for found in alone])
            ]
        )
        wide = np.array([pair["benchmark"] == "3DMatch" for pair in pairs])
        shares = [f"{way.mean():.0%} ({way[wide].mean():.0%}, {way[~wide].mean():.0%})" for way in hits]
        placed = f"{len(names) - len(result.unplaced)} of {len(names)}"
        rows.append([scene, placed, len(result.links), f"{seconds:.0f} s", len(pairs), *shares])
    header = ["scene", "placed", "pairs tried", "time", "pairs judged", "poses", "groups", "pairwise"]
    table("Listed pairs within 15° and 0.3 m: all (3DMatch, 3DLoMatch)", header, rows)


def between(groups: Sequence[dict[int, np.ndarray]], source: int, target: int) -> np.ndarray | None:
    shared = [group for group in groups if source in group and target in group]
    return np.linalg.inv(shared[0][target]) @ shared[0][source] if shared else None


def satisfied(pair: dict[str, Any], matrix: np.ndarray | None, motions: dict[str, sc.Linear]) -> bool:
    if matrix is None:
        return False
    stored = motions[pair["target"]].inverse().matrix @ matrix @ motions[pair["source"]].matrix
    errors = (
        measure(stored, pair["matrix"])
        for measure in (sc.metrics.rotation_error, sc.metrics.translation_error)
    )
    return all(error < limit for error, limit in zip(errors, (15, 0.3), strict=True))


def merge_files(files: list[Path], ordered: bool) -> tuple[Poses, int, float, float]:
    """In a fresh process: the poses, the pairs tried, the seconds and the peak memory in MB."""
    warnings.simplefilter("ignore", sc.RegistrationWarning)
    sc.register_many(files[:3])
    result, seconds = timed(sc.register_many, files, ordered=ordered)
    return result.poses, len(result.links), seconds, peak_megabytes()


def site() -> None:
    rows = []
    for count, ordered in ((50, False), (200, False), (200, True)):
        with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            files, truths = [], []
            for points, truth in made_up_site(count, 30_000, ordered=ordered):
                files.append(Path(folder, f"{len(files)}.npy"))
                truths.append(truth)
                np.save(files[-1], points)
            poses, tried, seconds, peak = fresh.submit(merge_files, files, ordered).result()
        share = f"{tried} ({200 * tried / count / (count - 1):.1f} %)"
        figures = f"{max(degrees_off(poses, truths)):.2f}°", f"{seconds:.1f} s", f"{peak:.0f} MB"
        rows.append([count, "in order" if ordered else "shuffled", share, *figures])
    header = ["scans", "given", "pairs tried", "worst RE", "time", "peak memory"]
    table("A made-up site, from files of 30,000 points", header, rows)


@contextmanager
def cluster(workers: int, folder: Path) -> Iterator[str]:
    """A Dask scheduler and single-threaded workers on the loopback address."""
    from distributed import Client

    card = folder / f"scheduler-{workers}.json"
    local = [
        "--host=127.0.0.1",
        "--no-dashboard",
        "--dashboard-address=127.0.0.1:0",
        f"--scheduler-file={card}",
    ]
    single = ["worker", "--nthreads=1", "--no-nanny", f"--local-directory={folder}"]
    with ExitStack() as stack:
        for role in (["scheduler", "--port=0"], *[single] * workers):
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *role, *local], stderr=subprocess.DEVNULL
            )
            stack.enter_context(process)
            stack.callback(process.kill)
        with Client(scheduler_file=str(card), set_as_default=False) as client:
            client.wait_for_workers(workers)
            address = client.scheduler.address
        yield address


def batches(data: Path) -> None:
    from loky import ProcessPoolExecutor as Processes

    cases = scan_cases(data / "stanford-dragon-stand", min_overlap=0.3)
    files = [
        [data / "stanford-dragon-stand" / case.labels[role] for role in ("source", "target")]
        for case in cases
    ]
    rows, real = [], files * 3
    with tempfile.TemporaryDirectory() as name:
        folder, runs = Path(name), itertools.count()
        np.save(folder / "empty.npy", np.zeros((0, 3)))

        def rate(pairs: list[Any], **where: Any) -> float:
            return len(pairs) / timed(sc.register_batch, pairs, folder / str(next(runs)), **where)[1]

        for place in ("local processes", "Dask"):
            rates = []
            for count in (1, 2):
                with ExitStack() as stack:
                    if place == "Dask":
                        where = {"scheduler": stack.enter_context(cluster(count, folder))}
                    else:
                        where = {"workers": stack.enter_context(Processes(count))}
                    rate(real[:16], **where)
                    rates.append(rate(real, **where))
                    overhead = 1 / rate([(folder / "empty.npy",) * 2] * 500, **where)
            cost = overhead + record_seconds(folder)
            figures = (
                f"{rates[0]:.1f}",
                f"{rates[1]:.1f}",
                f"{rates[1] / rates[0]:.2f}×",
                f"{1000 * cost:.1f} ms",
            )
            rows.append([place, *figures, f"{min(100 * rates[0], 1 / cost):.0f}"])
    header = ["workers", "pairs/s with 1", "with 2", "gain", "overhead a task, c", "min(100 / t, 1 / c)"]
    table("Batches of the dragon's pairs on single-threaded workers", header, rows)


def record_seconds(folder: Path) -> float:
    """What the client spends on storing a result, which a pair with an error does not show."""
    identity = sc.Linear.identity(3)
    return timed(lambda: [identity.save(folder / f"{time.time_ns()}.json") for _ in range(200)])[1] / 200


def main() -> None:
    parts = ["objects", "rooms", "site", "batches"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--pairs", type=int, default=270, help="pairs of each room to judge; 0 for all")
    parser.add_argument("--room", default="", help="only the rooms with this in their name")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", sc.RegistrationWarning)
    data = arguments.data.resolve()
    run = [
        lambda: objects(data),
        lambda: rooms(data, arguments.pairs or None, arguments.room),
        site,
        lambda: batches(data),
    ]
    for part in arguments.only:
        run[parts.index(part)]()


if __name__ == "__main__":
    main()
