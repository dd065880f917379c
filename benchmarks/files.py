"""Time reading, writing and measuring beside Open3D and laspy, and weigh `scpd apply` on a large LAZ.

python benchmarks/files.py [--points N] [--streamed N]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import laspy
import numpy as np
import open3d as o3d

import sinkhorn_cpd as sc
from sinkhorn_cpd.cloud import Array

Race = tuple[str, str, Callable[[], Any], Callable[[], Any]]  # the job, the peer, our call and the peer's
RNG = np.random.default_rng(0)
# What is written has moved, as after a registration.
NUDGE = sc.Linear.from_parts(np.array([[1, -1e-5, 0], [1e-5, 1, 0], [0, 0, 1]]), np.ones(3))


def terrain(xy: Array) -> Array:
    return np.column_stack([xy, 20 * np.sin(xy[:, 0] / 70) * np.cos(xy[:, 1] / 45)])


def scattered(size: int) -> Array:
    return terrain(RNG.uniform(0, 1000, (size, 2))) + RNG.normal(0, 0.05, (size, 3))


def grid_mesh(triangles: int) -> Any:
    side = int(np.sqrt(triangles / 2)) + 1
    row = np.arange(side * side).reshape(side, side)
    a, b, c, d = row[:-1, :-1], row[1:, :-1], row[1:, 1:], row[:-1, 1:]
    faces = np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)
    points = terrain(np.mgrid[:side, :side].reshape(2, -1).T * 1000 / (side - 1))
    return o3d.geometry.TriangleMesh(o3d.utility.Vector3dVector(points), o3d.utility.Vector3iVector(faces))


def write_survey(path: Path, size: int) -> None:
    header = laspy.LasHeader(version="1.4", point_format=7)
    header.scales, header.offsets = np.full(3, 0.001), np.array([600_000.0, 5_300_000.0, 0.0])
    with laspy.open(path, "w", header=header) as writer:
        for start in range(0, size, 1_000_000):
            part = min(size - start, 1_000_000)
            records = laspy.ScaleAwarePointRecord.zeros(part, header=header)
            records.x, records.y, records.z = (scattered(part) + header.offsets).T
            records.gps_time = (start + np.arange(part)) * 1e-5
            records.intensity, records.red = RNG.integers(0, 4096, (2, part))
            records.classification = RNG.integers(1, 6, part)
            writer.write_points(records)


def file_races(folder: Path, size: int) -> Iterator[Race]:
    def both(label: str, peer: str, path: Path, read: Callable, write: Callable) -> Iterator[Race]:
        yield f"read {label}", peer, lambda: sc.read(path), lambda: read(str(path))
        ours, theirs = NUDGE(sc.read(path)), read(str(path))
        yield (
            f"write {label}",
            peer,
            lambda: sc.write(path.with_stem("out"), ours),
            lambda: write(str(path.with_stem("out")), theirs),
        )

    cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(scattered(size)))
    cloud.colors = cloud.normals = o3d.utility.Vector3dVector(RNG.random((size, 3)))
    for suffix in (".ply", ".pcd", ".xyz"):
        o3d.io.write_point_cloud(str(path := folder / f"cloud{suffix}"), cloud)
        yield from both(suffix, "Open3D", path, o3d.io.read_point_cloud, o3d.io.write_point_cloud)
    mesh = grid_mesh(size // 5)
    for suffix in (".ply", ".obj", ".off", ".stl"):
        if suffix == ".stl":
            mesh.compute_triangle_normals()
        o3d.io.write_triangle_mesh(str(path := folder / f"mesh{suffix}"), mesh)

        def write_mesh(name: str, mesh: Any, stl: bool = suffix == ".stl") -> None:
            assert o3d.io.write_triangle_mesh(name, mesh.compute_triangle_normals() if stl else mesh)

        yield from both(f"{suffix} mesh", "Open3D", path, o3d.io.read_triangle_mesh, write_mesh)

    # Both sides go between the file and float64 coordinates.
    def read_las(name: str) -> Any:
        data = laspy.read(name)
        return data, data.xyz

    def write_las(name: str, loaded: Any) -> None:
        data, data.xyz = loaded
        data.write(name)

    for suffix in (".las", ".laz"):
        write_survey(path := folder / f"survey{suffix}", size)
        yield from both(suffix, "laspy", path, read_las, write_las)


def distance_races(size: int) -> Iterator[Race]:
    a, b, mesh = scattered(size), scattered(size), grid_mesh(size // 5)
    first, second = (o3d.geometry.PointCloud(o3d.utility.Vector3dVector(points)) for points in (a, b))
    yield (
        "compare to a cloud",
        "Open3D",
        lambda: sc.compare(a, b),
        lambda: first.compute_point_cloud_distance(second),
    )

    def signed() -> None:
        scene = o3d.t.geometry.RaycastingScene()
        scene.add_triangles(o3d.t.geometry.TriangleMesh.from_legacy(mesh))
        scene.compute_signed_distance(a.astype(np.float32))

    yield "compare to a mesh", "Open3D (float32)", lambda: sc.compare(a, mesh), signed


def print_races(races: Iterator[Race], only: str, folder: Path) -> None:
    for job, peer, *calls in races:
        if only not in job:
            continue
        best = [np.inf, np.inf]
        for _ in range(5):
            for side, call in enumerate(calls):
                started = time.perf_counter()
                call()
                best[side] = min(best[side], time.perf_counter() - started)
                for file in folder.glob("out.*"):
                    file.unlink()
        print(f"| {job} | {best[0]:.3f} | {peer} | {best[1]:.3f} | {best[1] / best[0]:.1f}× |", flush=True)


def print_streamed(folder: Path, size: int) -> None:
    write_survey(folder / "large.laz", size)
    NUDGE.save(folder / "m.txt")
    # The process reports its own peak: the figure that its parent is given starts at the parent's size.
    script = (
        "from sinkhorn_cpd.cli import main; assert not main(['apply', 'm.txt', 'large.laz', 'moved.laz']);"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    started = time.perf_counter()
    peak = int(subprocess.check_output([sys.executable, "-c", script], cwd=folder))
    seconds = time.perf_counter() - started
    print(f"\n`scpd apply` on a LAZ of {size:,} points: {seconds:.1f} s, at most {peak / 1024:.0f} MB.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="unused: the data is made up")
    parser.add_argument("--points", type=int, default=1_000_000)
    parser.add_argument("--streamed", type=int, default=20_000_000, help="0 leaves it out")
    parser.add_argument("--only", default="", help="run the jobs whose name holds this text")
    options = parser.parse_args()
    print(
        f"{options.points:,} points, {options.points // 5:,} triangles, {os.cpu_count()} cores, best of 5.\n"
    )
    print("| Job | Ours (s) | Peer | Peer (s) | Speed-up |\n|---|--:|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        print_races(file_races(Path(folder), options.points), options.only, Path(folder))
        print_races(distance_races(options.points), options.only, Path(folder))
        if options.streamed:
            print_streamed(Path(folder), options.streamed)


if __name__ == "__main__":
    main()
