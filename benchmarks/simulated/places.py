"""Kinds in which a sensor moves through a built place."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator, default_rng

from . import instruments, worlds
from .instruments import Scan, Sensor, World, camera_pose, depth_camera, fused
from .pairs import Draw, require, shared, slides
from .solids import Array, join, log_uniform, pose, radius, ripple
from .worlds import Builder, Place


def two_places(rng: Generator, related: bool, *builders: Builder) -> tuple[Place, Place]:
    """Return one place twice, or two in the same style."""
    build, style = builders[rng.integers(len(builders))], rng.integers(2**32)
    first = build(default_rng(style), rng)
    return first, first if related else build(default_rng(style), rng)


def visit(rng: Generator, places: tuple[Place, Place], sensor: Sensor, frames: list[Array]) -> list[Scan]:
    """Scan each place from its frame, with other people about each time in a third of the visits."""
    crowd = rng.integers(1, 7) * (rng.random() < 1 / 3)
    scans, world = [], None
    for place, frame in zip(places, frames, strict=True):
        if world is None or crowd or places[0] is not places[1]:
            world = World(join([place.mesh, *worlds.people(rng, frame[:3, 3], crowd)]))
        scans.append(sensor.scan(rng, world, frame))
    return scans


def overlapping(a: Scan, b: Scan, related: bool, cell: float, tolerance: float, swap: float = 0.5) -> Draw:
    return Draw(a, b, tolerance, related and slides(*shared(a, b, cell)), swap=swap)


def depth_frames(rng: Generator, related: bool) -> Draw:
    """Two frames of a hand-held depth camera in a furnished room."""
    places = two_places(rng, related, worlds.room)
    sensor = depth_camera(rng, log_uniform(rng, 3000, 20000), rng.uniform(0.5, 0.9))
    eye, yaw, step = places[0].spot(rng, 1.4), rng.uniform(0, 2 * np.pi), log_uniform(rng, 0.05, 1)
    down = rng.uniform(0.1, 0.6)
    moved = (
        eye + step * rng.normal(0, (0.6, 0.6, 0.15)),
        *rng.normal((yaw, down, 0), step * np.r_[0.6, 0.15, 0.1]),
    )
    a, b = visit(rng, places, sensor, [camera_pose(eye, yaw, down), camera_pose(*moved)])
    require(2000, a, b)
    if min(radius(a.points), radius(b.points)) < 0.6:
        raise instruments.BadDraw
    return overlapping(a, b, related, 0.12, max(0.03, 0.04 * min(radius(a.points), radius(b.points))))


def fragments(rng: Generator, related: bool) -> Draw:
    """Two voxelised fragments, each fused from a short pan and slightly bent by drift."""
    places = two_places(rng, related, worlds.room)
    sensor = depth_camera(rng, 5000, 0.55)
    sensor = replace(sensor, growth=sensor.growth / 3, disparity=0, reach=rng.uniform(3, 5))
    cell, drift = rng.uniform(0.025, 0.05), log_uniform(rng, 0.001, 0.012)
    yaw, scans = rng.uniform(0, 2 * np.pi), []
    for place in places:
        world, eye, down = World(place.mesh), place.spot(rng, rng.uniform(1.1, 1.7)), rng.uniform(0.2, 0.6)
        pan = rng.normal(0, (0.25, 0.12, 0.05))
        frames = [camera_pose(rng.normal(eye, 0.08), *(k * pan + (yaw, down, 0))) for k in range(3)]
        scan = fused([sensor.scan(rng, world, frame) for frame in frames]).voxelised(cell)
        require(2000, scan)
        scans.append(replace(scan, points=scan.points + drift * ripple(rng, scan.points, 4, 3)))
        yaw += rng.normal(0, 0.7)
    return overlapping(*scans, related, 0.1, 0.05 + 4 * drift)


def stations(rng: Generator, related: bool) -> Draw:
    """Two levelled stations of a terrestrial scanner, in a building or a plant."""
    places = two_places(
        rng, related, worlds.plant, worlds.plant, worlds.offices, worlds.room, worlds.warehouse
    )
    first, other = (place.spot(rng, rng.uniform(1.2, 1.7)) for place in places)
    second = first + (other - first) * min(1, rng.uniform(2, 12) / np.linalg.norm(other - first))
    frames = [pose(at, rng.uniform(0, 2 * np.pi), *rng.normal(0, 0.002, 2)) for at in (first, second)]
    a, b = visit(rng, places, instruments.terrestrial_scanner(rng), frames)
    require(2000, a, b)
    size = min(radius(a.points), radius(b.points))
    return overlapping(a, b, related, 0.08 * size, 0.02 * size)


def sweeps(rng: Generator, related: bool, height: float, longest: float, *builders: Builder) -> Draw:
    places = two_places(rng, related, *builders)
    at, yaw, step = places[0].spot(rng, height), rng.normal(0, 0.1), log_uniform(rng, 0.03, longest)
    mount, sway = pose(pitch=rng.choice([0, 0, rng.uniform(0.1, 0.6)])), rng.choice([0, 0.003, 0.03])
    moved = pose(
        at + step * np.r_[1, rng.normal(0, 0.05), 0], *rng.normal((yaw, 0, 0), (0.1 * step**0.5, sway, sway))
    )
    a, b = visit(rng, places, instruments.spinning_lidar(rng), [pose(at, yaw) @ mount, moved @ mount])
    require(2000, a, b)
    # Under half the step, where the noise allows: rings that merely match themselves are not right.
    tolerance = np.clip(step / 2, 0.04, max(0.08, 0.012 * radius(a.points)))
    return overlapping(a, b, related, 0.6, tolerance)


def lidar_streets(rng: Generator, related: bool) -> Draw:
    """Two sweeps of a spinning lidar on a car."""
    return sweeps(rng, related, rng.uniform(1.6, 2.1), 12, worlds.street)


def lidar_indoors(rng: Generator, related: bool) -> Draw:
    """Two sweeps of a spinning lidar on a robot, where much repeats or nothing changes."""
    return sweeps(rng, related, rng.uniform(0.5, 1.5), 4, worlds.corridor, worlds.warehouse, worlds.tunnel)


def laser_steps(rng: Generator, related: bool) -> Draw:
    """Two scans of a 2-D laser, a step apart."""
    builders = worlds.offices, worlds.offices, worlds.room, worlds.corridor, worlds.warehouse, worlds.plant
    places = two_places(rng, related, *builders)
    first, step = pose(places[0].spot(rng, 0.3), rng.uniform(0, 2 * np.pi)), log_uniform(rng, 0.05, 2)
    second = first @ pose((step, rng.normal(0, 0.2 * step), 0), rng.normal(0, 0.4 * step**0.5))
    a, b = (scan.flat() for scan in visit(rng, places, instruments.planar_laser(rng), [first, second]))
    require(100, a, b)
    if min(radius(a.points), radius(b.points)) < 0.8:
        raise instruments.BadDraw
    return overlapping(a, b, related, 0.3, max(0.06, 0.025 * radius(a.points)))


def laser_maps(rng: Generator, related: bool) -> Draw:
    """One scan of a 2-D laser in a map with thick walls, made on another day."""
    mapped, visited = two_places(rng, related, worlds.offices, worlds.offices, worlds.offices, worlds.plant)
    spots = np.array([mapped.spot(rng, 0.3) for _ in range(90)])
    plan = instruments.panorama(rng, World(mapped.mesh), spots, 15, 200)
    plan = replace(plan, frame=pose(yaw=rng.choice([0, rng.uniform(0, 2 * np.pi)]))).flat()
    blur = rng.normal(0, rng.uniform(0.005, 0.03), plan.points.shape)
    plan = replace(plan, points=plan.points + blur).voxelised(rng.uniform(0.03, 0.1))
    frame = pose(visited.spot(rng, 0.3), rng.uniform(0, 2 * np.pi))
    world = World(join([visited.mesh, *worlds.people(rng, frame[:3, 3], rng.integers(6))]))
    scan = instruments.planar_laser(rng).scan(rng, world, frame).flat()
    require(100, scan)
    if radius(scan.points) < 1.2:
        raise instruments.BadDraw
    return overlapping(scan, plan, related, 0.3, max(0.12, 0.03 * radius(scan.points)), swap=0.15)
