"""Machined parts, about 100 mm across, each with a wrong sibling and a simplified model."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from .solids import Array, Mesh, Region, apply, circle, log_uniform, milled, polygon, pose, rectangle, unit


@dataclass(frozen=True)
class Part:
    """A body and its features, which are holes, pockets and bosses.

    Attributes:
        others: The features of a sibling with another pattern.
        wall: The least thickness, which a right pose must resolve.
        order: How many rotations about z could be symmetries.
        round: Whether the body is turned, and so has no orientation without its features.
    """

    body: list[Region]
    features: list[Region]
    others: list[Region]
    wall: float
    order: int = 2
    round: bool = False

    def mesh(self) -> Mesh:
        return milled(self.body + self.features)

    def simplified(self) -> Mesh:
        """Return the part without the smallest of its features, if it has several."""
        features = sorted(self.features, key=lambda region: np.ptp(region[0], axis=0).prod())
        return milled(self.body + features[len(features) > 2 :])

    def sibling(self, rng: Generator) -> Mesh:
        """Return the part with another pattern, or another thickness."""
        if self.others and rng.random() < 0.5:
            return milled(self.body + self.others)
        mesh = self.mesh()
        height = mesh.vertices[:, 2].max()
        return Mesh(mesh.vertices * (1, 1, rng.uniform(1.2, 1.6) + 2 / height), mesh.faces)

    def symmetries(self, mesh: Mesh) -> tuple[Array, ...]:
        """Return the rotations about z, upright or turned over, that map a mesh's vertices to themselves."""
        flips = np.eye(4), pose((0, 0, mesh.vertices[:, 2].max()), roll=np.pi)
        rotations = [pose(yaw=2 * np.pi * k / self.order) @ flip for flip in flips for k in range(self.order)]
        tree = KDTree(mesh.vertices)
        for vertices in (mesh.vertices[::37], mesh.vertices):
            gaps = [tree.query(apply(r, vertices), distance_upper_bound=1e-6)[0].max() for r in rotations]
            rotations = [r for r, gap in zip(rotations, gaps, strict=True) if np.isfinite(gap)]
        return tuple(rotations[1:])


def scattered(rng: Generator, half: Array, height: float, solid: bool) -> list[Region]:
    """Return features that keep clear of each other; on a thin plate they all go through."""
    placed, features = np.empty((0, 3)), []
    for _ in range(rng.integers(4, 14)):
        r = half.min() * rng.uniform(0.1, 0.45)
        centre = rng.uniform(r + 3 - half, half - r - 3)
        if np.all(np.linalg.norm(placed[:, :2] - centre, axis=1) > placed[:, 2] + r + 3):
            placed = np.vstack([placed, [*centre, r]])
            loop = (
                circle(centre, r, 24)
                if rng.random() < 0.6
                else rectangle(centre, r * unit(1 + rng.random(2)), 5)
            )
            features.append(
                (loop, solid * height * rng.choice([0, rng.uniform(0.3, 0.8), rng.uniform(1.2, 1.6)]))
            )
    return features


def block(rng: Generator) -> Part:
    """Return a block with pockets and bosses, or a plate or sheet with holes."""
    half, height = np.r_[50, rng.uniform(20, 48)], log_uniform(rng, 0.8, 45)
    patterns = (scattered(rng, half, height, height > 6) for _ in range(2))
    return Part([(rectangle((0, 0), half, 20), height)], *patterns, height)


def drilled_plate(rng: Generator) -> Part:
    """Return a plate with a regular grid of holes; most have one small hole that breaks the symmetry."""
    half, height, r = np.r_[50, rng.uniform(25, 48)], log_uniform(rng, 1.5, 20), rng.uniform(2.5, 4.5)

    def grid(columns: int, inset: float) -> list[Region]:
        xs, y = np.linspace(inset - 50, 50 - inset, columns), half[1] - inset
        return [(circle((x, side * y), r, 24), 0) for x in xs for side in (-1, 1)]

    columns, inset = rng.integers(2, 6), rng.uniform(8, 12)
    telling = [(circle(rng.uniform((10, 2), (40, 4)), rng.uniform(2, 3.5), 16), 0)] * int(rng.random() < 0.65)
    body = [(rectangle((0, 0), half, 20), height)]
    return Part(body, grid(columns, inset) + telling, grid(columns + 1, inset + 5), height)


def flange(rng: Generator) -> Part:
    """Return a turned hub with a bore, and mostly with a circle of bolts and perhaps a pin hole."""
    bolts, height, hub = rng.choice([3, 4, 6, 8]), rng.uniform(4, 16), rng.uniform(16, 28)
    steps = (50, height), (hub, height * rng.uniform(1.3, 3.5)), (hub * rng.uniform(0.4, 0.75), 0)
    r, style = rng.uniform(3, 5.5), rng.choice(["plain", "bolts", "pin"], p=[0.15, 0.3, 0.55])

    def pattern(count: int) -> list[Region]:
        centres = circle((0, 0), 39, count)
        return [(circle(centre, r, 24, 2 * np.pi * k / count), 0) for k, centre in enumerate(centres)]

    pin = [(circle(circle((0, 0), 39, 1, np.pi / bolts)[0], rng.uniform(1.8, 2.9), 16), 0)] * int(
        style == "pin"
    )
    features = [] if style == "plain" else pattern(bolts) + pin
    return Part(
        [(circle((0, 0), s, 96), z) for s, z in steps], features, pattern(bolts + 1), height, bolts, True
    )


def bracket(rng: Generator) -> Part:
    """Return a strip of thin sheet with two or three bends."""
    wall, legs = rng.uniform(0.8, 3), rng.integers(3, 5)
    headings = np.cumsum(
        rng.choice([-1, 1]) * np.r_[0, 1, -1, rng.choice([-1, 1])][:legs] * rng.uniform(0.6, 1.57, legs)
    )
    along = np.c_[np.cos(headings), np.sin(headings)]
    spine = np.cumsum(np.vstack([(0, 0), along * rng.uniform(15, 50, (legs, 1))]), axis=0)
    across = along[:, ::-1] * (-1, 1)
    before, after = np.vstack([across[:1], across]), np.vstack([across, across[-1:]])
    mitres = wall / 2 * (before + after) / (1 + np.sum(before * after, axis=1, keepdims=True))
    sides = [polygon(spine + sign * mitres, 16)[:-15] for sign in (-1, 1)]
    return Part(
        [(np.vstack([sides[0], sides[1][::-1]]) - spine.mean(axis=0), rng.uniform(20, 70))], [], [], wall
    )


def part(rng: Generator) -> Part:
    return (block, block, drilled_plate, flange, bracket)[rng.integers(5)](rng)
