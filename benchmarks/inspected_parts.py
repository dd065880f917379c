"""Inspect 30 ray-cast scans of machined parts in random poses: sound, dented, oversize and wrong ones.

python benchmarks/inspected_parts.py [--first SEED] [--count N] [--folder FOLDER]. Needs Open3D.
"""

import argparse
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from simulated.instruments import BadDraw, Scan, Sensor, World, fused, orbit, pinhole
from simulated.parts import part
from simulated.solids import Array, Mesh, apply, box, join, motion, unit

import sinkhorn_cpd as sc

TOLERANCE, NOISE = 0.1, 0.02  # mm
KINDS = "sound", "dented", "sound", "oversize", "dented", "wrong"
SETTINGS = "free", "table", "free", "fixture", "free"


class Case(NamedTuple):
    kind: str
    setting: str
    wall: float
    cad: Mesh
    scan: Array
    truth: Array
    depth: float


def dented(rng: Generator, scan: Scan, real: Mesh, on_part: Array, floor: float) -> tuple[Array, float]:
    """Press a dent where a flat face has most room, not through the `floor`. A sheet's far side follows."""
    corners = real.vertices[real.faces]
    facing = unit(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))

    def room(row: int) -> float:
        others = Mesh(real.vertices, real.faces[abs(facing @ scan.normals[row]) < 0.99])
        return np.linalg.norm(others.sample(rng, 3000) - scan.points[row], axis=1).min()

    radius, row = max((room(row), row) for row in rng.choice(np.flatnonzero(on_part), 60))
    offsets, normal = scan.points - scan.points[row], scan.normals[row]
    depth = min(rng.uniform(0.5, 2.5), 0.8 * (scan.points[row, 2] - floor))
    bowl = np.maximum(1 - (np.linalg.norm(np.cross(offsets, normal), axis=1) / min(radius, 12)) ** 2, 0) ** 2
    bowl *= on_part & (abs(offsets @ normal) < 3.5) & (abs(scan.normals @ normal) > 0.99)
    return scan.points - depth * bowl[:, None] * normal, depth


def draw(seed: int, rng: Generator) -> Case:
    kind, setting, design = KINDS[seed % 6], SETTINGS[seed % 5], part(rng)
    cad = real = design.mesh()
    if kind == "wrong":
        real = design.sibling(rng)
    elif kind == "oversize":
        real = Mesh(cad.vertices * rng.uniform(1.008, 1.02), cad.faces)
    low, high = real.vertices.min(axis=0), real.vertices.max(axis=0)
    centre, size = (low + high) / 2, np.linalg.norm(high - low) / 2
    things = [box((-500, -500, -10), (1000, 1000, 10))] * (setting != "free")
    things += [box((high[0], centre[1] - 8, 0), (18, 16, 0.6 * high[2] + 3))] * (setting == "fixture")
    sensor, yaw = Sensor(pinhole(40_000, 1.15 / 5, 1), NOISE, grazing=0.2), rng.uniform(0, 2 * np.pi)
    frames = [
        orbit(centre, 5 * size, yaw + 2.1 * k, rng.uniform(0.6, 1.1)) for k in range(rng.integers(2, 4))
    ]
    world = World(join([real, *things]))
    scan = fused([sensor.scan(rng, world, frame) for frame in frames])
    points, depth = scan.points, 0.0
    if kind == "dented":
        on_part = (points[:, 2] > 0.1) & (points[:, 0] < high[0] - 0.1)
        points, depth = dented(rng, scan, real, on_part, -np.inf if setting == "free" else 0)
    away = motion(rng, centre, 3 * size)
    return Case(kind, setting, design.wall, cad, apply(away, points), np.linalg.inv(away), depth)


def case(seed: int) -> Case:
    rng = np.random.default_rng(seed)
    while True:
        try:
            return draw(seed, rng)
        except BadDraw:
            continue


def main(seeds: range, folder: Path) -> None:
    print("| Seed | Part | Setting | Wall | Alignment | Result | Lowest | Highest | Dent | Right |")
    print("|--:|---|---|--:|---|---|--:|--:|--:|---|")
    right, errors = 0, []
    for seed in seeds:
        one, files = case(seed), [folder / f"{seed}-{name}.ply" for name in ("cad", "scan")]
        sc.write(files[0], sc.Cloud(one.cad.vertices, faces=one.cad.faces))
        sc.write(files[1], one.scan)
        (found,) = sc.inspect(*files, TOLERANCE)
        right += (correct := (found.status == "pass") == (one.kind == "sound"))
        # A flat sheet fits as well turned over, and its dent is then a bulge.
        errors += (
            [abs(abs(found.places[0].deviation) / one.depth - 1) if found.places else np.inf]
            if one.depth
            else []
        )
        figures = (f"{value:+.3f}" if value else "" for value in (found.lowest, found.highest, -one.depth))
        cells = seed, one.kind, one.setting, f"{one.wall:.1f}", found.verdict, found.status, *figures
        print(f"| {' | '.join(map(str, cells))} | {'yes' if correct else 'NO'} |", flush=True)
    near = sum(error < 0.05 for error in errors)
    print(
        f"\n{right} of {len(seeds)} judged rightly; {near} of {len(errors)} dents within 5 % of their depth"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--folder", type=Path, help="keep the files here")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(range(given.first, given.first + given.count), given.folder or Path(scratch))
