"""Kinds with one object in them."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from .instruments import BadDraw, Scan, World, depth_camera, fused, orbit, range_scanner
from .pairs import Draw, require, shared
from .parts import block, part
from .solids import (
    Array,
    Mesh,
    blob,
    box,
    join,
    log_uniform,
    motion,
    pipe,
    pose,
    radius,
    ripple,
    sphere,
    unit,
)

ORIGIN = np.zeros(3)


def centred(mesh: Mesh) -> Mesh:
    """Return a mesh about the origin, with its furthest vertex at distance 1."""
    vertices = mesh.vertices - (mesh.vertices.min(axis=0) + mesh.vertices.max(axis=0)) / 2
    return Mesh(vertices / np.linalg.norm(vertices, axis=1).max(), mesh.faces)


def two_objects(rng: Generator, related: bool) -> tuple[Mesh, Mesh]:
    """Return one object with no symmetry twice, or two of a sort: organic, or machined and chunky."""
    organic = rng.random() < 0.6

    def one() -> Mesh:
        while not organic:
            machined = block(rng)
            if machined.wall > 15 and len(machined.features) > 2:
                return centred(machined.mesh())
        return centred(blob(rng, 28))

    first = one()
    return first, first if related else one()


def object_views(rng: Generator, related: bool) -> Draw:
    """Two views of a smooth organic object, or now and then of a ball, by a range scanner."""
    round_ = rng.random() < 0.05
    first = World(sphere(48) if round_ and related else centred(blob(rng, 44)))
    second = first if related else World(centred(blob(rng, 44)))
    noise = log_uniform(rng, 3e-4, 6e-3)
    sensor, distance = range_scanner(rng, log_uniform(rng, 8000, 30000), 0.9 + 0.2 * round_, noise)
    angles = rng.uniform((0, -0.6, 0), (2 * np.pi, 0.6, 0))
    turned = angles + np.r_[rng.uniform(0.15, 1.9), rng.choice([0, 0.4]) * rng.normal(size=2)]
    a, b = (
        sensor.scan(rng, first, orbit(ORIGIN, distance, *angles)),
        sensor.scan(rng, second, orbit(ORIGIN, distance, *turned)),
    )
    require(2000, a, b)
    if related:
        shared(a, b, 0.04)
    return Draw(a, b, 0.03 * radius(a.points) + 2 * noise, round_)


def machined_parts(rng: Generator, related: bool) -> Draw:
    """One to three views of a part, perhaps dented or on a table, against its CAD mesh."""
    design = part(rng)
    real = design.mesh() if related else design.sibling(rng)
    cad = design.simplified() if rng.random() < 0.15 else real if related else design.mesh()
    low, high = real.vertices.min(axis=0), real.vertices.max(axis=0)
    centre, size, noise = (low + high) / 2, np.linalg.norm(high - low) / 2, log_uniform(rng, 0.005, 0.15)
    table = [box((-500, -500, -10), (1000, 1000, 10))] * int(rng.random() < 0.25)
    world, views, yaw = World(join([real, *table])), rng.integers(1, 4), rng.uniform(0, 2 * np.pi)
    sensor, distance = range_scanner(
        rng, log_uniform(rng, 12000, 36000) / views / (1 + len(table)), size, noise
    )
    frames = [
        orbit(centre, distance, yaw + k * rng.uniform(1.5, 2.5), rng.uniform(0.5, 1.2)) for k in range(views)
    ]
    scan = fused([sensor.scan(rng, world, frame) for frame in frames])
    require(2000, scan)
    if rng.random() < 0.25:
        gaps = np.linalg.norm(scan.points - real.sample(rng, 1), axis=1, keepdims=True) / rng.uniform(5, 15)
        scan = replace(
            scan, points=scan.points - log_uniform(rng, 0.2, 1.5) * np.exp(-(gaps**2)) * scan.normals
        )
    tolerance = max(min(0.012 * size, 0.5 * design.wall), 3 * noise)
    free = design.round and not design.features
    symmetries = design.symmetries(cad) or design.symmetries(real)
    return Draw(scan, Scan(cad.vertices, faces=cad.faces), tolerance, free, symmetries, swap=0.15)


def laid(rng: Generator, mesh: Mesh, size: float, at: Array) -> Mesh:
    """Return a mesh scaled, turned at random and resting on z = 0."""
    vertices = size * mesh.moved(motion(rng, ORIGIN, 0)).vertices
    return Mesh(vertices + np.r_[at, -vertices[:, 2].min()], mesh.faces)


def cluttered(rng: Generator, related: bool) -> Draw:
    """An object's model in a depth image of a crowded table, where it is partly hidden, or absent."""
    size, spread = rng.uniform(0.08, 0.16), rng.uniform(0.2, 0.4)
    model, present = two_objects(rng, related)
    present = laid(rng, present, size, rng.uniform(-0.4, 0.4, 2) * spread)
    model = present if related else laid(rng, model, size, np.zeros(2))
    things, centre = [box((-0.8, -0.8, -0.05), (1.6, 1.6, 0.05))], present.vertices.mean(axis=0)
    for _ in range(rng.integers(2, 14)):
        at, (w, d, h) = (
            centre[:2] + unit(rng.normal(size=2)) * (size + rng.uniform(0.03, spread)),
            rng.uniform(0.04, 0.2, 3),
        )
        if (sort := rng.integers(4)) > 1:
            things.append(laid(rng, blob(rng, 12), w / 2.5, at))
        else:
            upright = box((-w / 2, -d / 2, 0), (w, d, h)) if sort else pipe(ORIGIN, 2, h, w / 3)
            things.append(upright.moved(pose((*at, 0), rng.uniform(0, np.pi))))
    distance = rng.uniform(0.7, 1.3)
    sensor = depth_camera(rng, log_uniform(rng, 10000, 25000), (spread + size / 2) / distance)
    frame = orbit(ORIGIN, distance, rng.uniform(0, 2 * np.pi), rng.uniform(0.35, 1.2))
    image = replace(sensor, reach=2).scan(rng, World(join([present, *things])), frame)
    near = image.points[(np.linalg.norm(image.points - centre, axis=1) < size) & (image.points[:, 2] > 0.005)]
    if len(near) < 200:
        raise BadDraw
    own = motion(rng, ORIGIN, 0)
    own[:3, 3] = model.vertices.mean(axis=0)
    meshed = rng.random() < 0.5
    whole = Scan(model.vertices, own, faces=model.faces) if meshed else Scan(model.sample(rng, 4000), own)
    return Draw(whole, image, 0.06 * size, swap=0.15)


def spoiled(rng: Generator, points: Array, noise: float, kept: float, clutter: float) -> Scan:
    """Return points with a plane cut, noise and uniform clutter, in a frame that is a little off."""
    dimension, size = points.shape[1], radius(points)
    depth = points @ rng.normal(size=dimension)
    points = points[depth <= np.quantile(depth, kept)]
    strays = rng.uniform(points.min(axis=0), points.max(axis=0), (int(clutter * len(points)), dimension))
    frame = motion(rng, points.mean(axis=0), size * rng.uniform(0, 0.5), rng.uniform(0, 1))
    return Scan(rng.permutation(np.vstack([rng.normal(points, noise), strays])), frame)


def two_spoiled(
    rng: Generator, first: Array, second: Array, noise: float, clutter: float
) -> tuple[Scan, Scan]:
    """Spoil the second cloud always, and the first in half of the draws."""
    both = rng.random() < 0.5
    a = spoiled(rng, first, noise * both, rng.uniform(0.65, 1) if both else 1, both * rng.uniform(0, clutter))
    return a, spoiled(
        rng, second, noise, rng.uniform(0.65 if both else 0.4, 1), rng.choice([0, rng.uniform(0, clutter)])
    )


def noisy_shapes(rng: Generator, related: bool) -> Draw:
    """Whole shapes with noise up to the spacing, cut by a plane, among uniform clutter."""
    meshes, count = two_objects(rng, related), int(log_uniform(rng, 1000, 8000))
    first = meshes[0].sample(rng, count)
    second = first if related and rng.random() < 0.3 else meshes[1].sample(rng, count)
    noise = radius(first) * np.sqrt(4 * np.pi / count) * log_uniform(rng, 0.05, 0.7)
    return Draw(*two_spoiled(rng, first, second, noise, 0.8), 0.03 * radius(first) + noise)


def outlines(rng: Generator, related: bool) -> Draw:
    """Closed 2-D curves: irregular, with n-fold symmetry like a gear's, or round."""
    order = rng.choice([1, 0, rng.integers(2, 9)], p=[0.75, 0.05, 0.2])
    count, decay, noise = (
        int(log_uniform(rng, 150, 3000)),
        rng.uniform(0.8, 1.6),
        log_uniform(rng, 0.001, 0.02),
    )
    harmonics = np.arange(2, 14) if order == 1 else order * np.arange(1, 4)
    shapes = (
        rng.normal(size=(2, len(harmonics), 2)) @ (1, 1j) * 0.13 / np.arange(1, len(harmonics) + 1) ** decay
    )
    order_of_second = harmonics if related or order else np.arange(2, 5)
    curves = []
    for shape, waves in ((shapes[0], harmonics), (shapes[int(not related)], order_of_second)):
        angles = (np.arange(count) + rng.random()) * 2 * np.pi / count
        r = np.exp((np.exp(1j * angles[:, None] * waves) @ shape).real)
        curves.append(r[:, None] * np.c_[np.cos(angles), np.sin(angles)])
    symmetries = tuple(pose(yaw=2 * np.pi * k / order)[:3, :3] for k in range(1, order))
    return Draw(*two_spoiled(rng, *curves, noise, 0.4), 0.03 + noise, order == 0, symmetries)


def probes(rng: Generator, related: bool) -> Draw:
    """A few dozen touches of a probe, all over an object or on one side, against a dense model."""
    model, touched = two_objects(rng, related)
    count, noise = int(log_uniform(rng, 15, 100)), log_uniform(rng, 3e-4, 8e-3)
    points = touched.sample(rng, int(count / rng.uniform(0.3, 1)))
    points = points[np.argsort(points @ rng.normal(size=3))[:count]]
    points += noise * (rng.normal(size=points.shape) + 0.5 * ripple(rng, points, 3, 3))
    meshed = rng.random() < 0.5
    dense = (
        Scan(model.vertices, faces=model.faces)
        if meshed
        else Scan(model.sample(rng, rng.integers(4000, 20000)))
    )
    return Draw(Scan(points, motion(rng, ORIGIN, 1, rng.uniform(0, 1))), dense, 0.025 + 2 * noise, swap=0.1)
