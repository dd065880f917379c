"""Kinds seen from the air, in metres, and others that come on a grid or as a pattern of points."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator, default_rng
from scipy.spatial import KDTree

from .instruments import BadDraw, Scan
from .pairs import Draw, require
from .solids import Array, apply, log_uniform, motion, pose, radius, ripple, unit


@dataclass(frozen=True)
class Land:
    """A square of country about the origin. `slope` is the ground's RMS gradient, roughly."""

    seed: int
    side: float
    slope: float
    trees: int
    houses: int

    def heights(self, rng: Generator, xy: Array) -> Array:
        """Return the height of one return at each place: ground, a roof, or somewhere in a crown."""
        own = default_rng(self.seed)
        sites = own.uniform(-0.6, 0.6, (self.houses, 2)) * self.side
        places, wavelengths = np.vstack([sites, xy]), self.side / 2.2 ** np.arange(5)
        amplitudes = self.slope * wavelengths / 10 * 0.75 ** np.arange(5)
        ground = np.hstack([ripple(own, places, wavelength) for wavelength in wavelengths]) @ amplitudes
        z = ground[self.houses :]
        if self.trees:
            gaps, tree = KDTree(own.uniform(-0.7, 0.7, (self.trees, 2)) * self.side).query(xy)
            tall = own.uniform(6, 22, self.trees)[tree]
            crown = (gaps < tall / 4) & (rng.random(len(xy)) < 0.7)
            z += crown * (tall * (1 - 8 * (gaps / tall) ** 2) - rng.exponential(1, len(xy)))
        for site, floor in zip(sites, ground, strict=False):
            c, s = unit(own.normal(size=2))
            u, v = np.abs((xy - site) @ [[c, -s], [s, c]]).T
            length, width, eaves, pitch = own.uniform((5, 3, 3, -0.3), (14, 7, 10, 0.8))
            roof = (u < length) & (v < width)
            z[roof] = floor + eaves + max(pitch, 0) * (width - v[roof])
        return z

    @property
    def featureless(self) -> bool:
        return not (self.slope or self.trees or self.houses)


def two_lands(rng: Generator, related: bool, side: float) -> tuple[Land, Land]:
    """Return one land twice, or two of a sort, from a flat field to wooded hills."""
    slope = log_uniform(rng, 0.03, 0.6) * (rng.random() < 0.8)
    trees = int(side**2 * log_uniform(rng, 3e-4, 1e-2)) * (rng.random() < 0.5)
    houses = rng.integers(4, 25) * (rng.random() < 0.5)
    first, second = (Land(seed, side, slope, trees, houses) for seed in rng.integers(2**32, size=2))
    return first, first if related else second


def changed(rng: Generator, points: Array, spacing: float) -> Array:
    """Return points of which up to a third have moved: a disc or a strip that slid, or a bowl that sank."""
    sort, offsets = rng.integers(3), points[:, :2] - points[rng.integers(len(points)), :2]
    gaps = np.abs(offsets @ unit(rng.normal(size=2))) if sort == 1 else np.linalg.norm(offsets, axis=1)
    share = gaps[:, None] / np.quantile(gaps, rng.uniform(0.05, 0.35))
    shift = np.maximum(1 - share**2, 0) * (0, 0, -1) if sort == 2 else (share < 1) * unit(rng.normal(size=3))
    return points + spacing * log_uniform(rng, 0.2, 4) * shift


def surveys(rng: Generator, related: bool) -> Draw:
    """Two airborne surveys: epochs between which part of the ground moved, or tiles that share a strip."""
    count, spacing = log_uniform(rng, 4000, 20000), log_uniform(rng, 0.6, 2.5)
    side, noise, tiles = spacing * np.sqrt(count), log_uniform(rng, 0.02, 0.12), rng.random() < 0.35
    lands, apart = two_lands(rng, related, side), side * (rng.uniform(0.4, 0.85) if tiles else 0)
    clouds = []
    for land, x, thinning in zip(lands, (-apart / 2, apart / 2), (1, rng.uniform(0.5, 1)), strict=True):
        xy = rng.uniform(-0.5, 0.5, (int(count * thinning), 2))
        if rng.random() < 0.5:  # Flown in lines.
            lines = np.sqrt(count) / rng.uniform(1, 2)
            axis = rng.integers(2)
            xy[:, axis] = (np.round(xy[:, axis] * lines) + rng.random() - 0.5) / lines
        xy = xy * side + (x, 0)
        clouds.append(rng.normal(np.c_[xy, land.heights(rng, xy)], noise))
    if not tiles and rng.random() < 0.7:
        clouds[1] = changed(rng, clouds[1], spacing)
    grid = pose(rng.choice([0, -1]) * rng.uniform((3e5, 4e6, 0), (7e5, 6e6, 900)))
    off = motion(rng, np.zeros(3), spacing * log_uniform(rng, 0.6, 10), log_uniform(rng, 3e-4, 0.03))
    tolerance = spacing * (0.8 if tiles else 0.4) + noise
    return Draw(Scan(clouds[0], grid), Scan(clouds[1], off @ grid), tolerance, lands[0].featureless)


def lattice(cells: int, dimension: int) -> Array:
    return np.indices((cells,) * dimension).reshape(dimension, -1).T - (cells - 1) / 2


def rasters(rng: Generator, related: bool) -> Draw:
    """Two elevation models with one cell size, whose grids coincide in their own frames."""
    cells, cell = int(log_uniform(rng, 50, 140)), log_uniform(rng, 0.7, 4)
    lands, noise = two_lands(rng, related, cells * cell), cell * log_uniform(rng, 0.005, 0.1)
    shift = np.r_[unit(rng.normal(size=2)) * log_uniform(rng, 0.5, cells / 2), rng.normal()] * cell
    frames = np.eye(4), pose(shift, rng.choice([0, rng.normal(0, 0.05), rng.uniform(-np.pi, np.pi)]))
    step, scans = rng.choice([0.001, cell / 10]), []
    for land, frame in zip(lands, frames, strict=True):
        xy = cell * lattice(cells, 2) @ frame[:2, :2].T + frame[:2, 3]
        z = step * np.round(rng.normal(land.heights(rng, xy), noise) / step)
        scans.append(Scan(np.c_[xy, z], frame))
    return Draw(*scans, 0.6 * cell, lands[0].featureless)


def masks(rng: Generator, related: bool) -> Draw:
    """The cells of one grid that a shape fills in two poses: 2-D spots, solid voxels, or their shell."""
    dimension, hollow = rng.choice([2, 3]), rng.random() < 0.5
    cells = rng.integers(50, 130) if dimension == 2 else rng.integers(28, 42)
    grid, scans = lattice(cells, dimension) * 3.2 / cells, []
    seeds, axes, rough = (
        rng.integers(2**32, size=2),
        rng.uniform(0.6, 1.2, dimension),
        rng.uniform(0.2, 0.45),
    )
    turned = motion(rng, np.zeros(dimension), rng.uniform(0, 0.2), log_uniform(rng, 0.05, 3))
    for seed, frame in ((seeds[0], np.eye(dimension + 1)), (seeds[int(not related)], turned)):
        points = apply(frame, grid)
        points = points[np.einsum("nd,nd->n", points, points) < 1.6**2]
        depth = (
            1
            + rough * ripple(default_rng(seed), points / axes, 1.8)[:, 0]
            - np.linalg.norm(points / axes, axis=1)
        )
        depth += rng.normal(0, 0.3 / cells, len(points))
        scans.append(
            Scan(points[(depth > 0) & (depth < (5 / cells if hollow and dimension == 3 else 9))], frame)
        )
    require(800, *scans)
    return Draw(*scans, max(0.03 * radius(scans[0].points), 0.6 * 3.2 / cells))


def patterns(rng: Generator, related: bool) -> Draw:
    """The same stems or beads, located twice in overlapping windows, with some missed and some false."""
    dimension, count = rng.choice([2, 3]), int(log_uniform(rng, 40, 1500))
    spacing, planted = count ** (-1 / dimension), rng.random() < 0.2
    noise, found, jitter = (
        spacing * log_uniform(rng, 0.005, 0.08),
        rng.uniform(0.6, 1),
        rng.uniform(0.15, 0.3),
    )
    rows = spacing * lattice(int(2 / spacing), dimension)
    fields = [
        rng.normal(rows, jitter * spacing) if planted else rng.uniform(-1, 1, rows.shape) for _ in range(2)
    ]
    windows = (np.zeros(dimension), 0.5), (rng.uniform(-0.35, 0.35, dimension), rng.uniform(0.3, 0.55))
    scans = []
    for points, (centre, half) in zip((fields[0], fields[int(not related)]), windows, strict=True):
        points = points[(np.abs(points - centre).max(axis=1) < half) & (rng.random(len(points)) < found)]
        false = centre + rng.uniform(-half, half, (int(len(points) * rng.uniform(0, 0.25)), dimension))
        frame = motion(rng, centre, rng.uniform(0, 0.3), rng.uniform(0, 0.3))
        scans.append(Scan(rng.permutation(np.vstack([rng.normal(points, noise), false])), frame))
    require(20, *scans)
    if np.sum(np.abs(scans[1].points).max(axis=1) < 0.5) * found < 15:
        raise BadDraw
    return Draw(*scans, 0.1 * spacing + 2 * noise)
