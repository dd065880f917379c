"""Point feature histograms, and the most alike rows of two sets of descriptors."""

import numpy as np

from ..cloud import Array
from .bvh import Tiles, near, pack, scratch_for
from .gauss import pairs_within
from .jit import kernel
from .pool import each, over_rows
from .simd import (
    WIDTH,
    aligned_zeros,
    larger,
    load,
    lowest_bit,
    magnitude,
    root,
    smaller,
    splat,
    store,
    tag,
    where_below,
)

# Bins for the chord against each of the two normals, for their twist about it, and for their angle.
_BINS = (9, 9, 7, 7)
_SHELL = sum(_BINS)
_ROWS_A_JOB = 6 * 80


def pair_histograms(tiles: Tiles, normals: Array, weights: Array, reach: float, gain: float) -> Array:
    """Return (N, 64) float32: each point's four pair angles to its neighbours, in a near and a far shell.

    The angles are multiplied by `gain`.
    """
    counts = aligned_zeros((len(tiles.coords), 2 * _SHELL, WIDTH))
    work = 12 * pairs_within(tiles, tiles, reach)
    over_rows(
        _histograms,
        len(counts),
        work,
        *tiles[1:],
        pack(normals).coords,
        weights.astype(np.float32),
        reach,
        gain,
        counts,
    )
    return counts.transpose(0, 2, 1).reshape(-1, 2 * _SHELL)[: len(normals)]


@kernel
def _histograms(
    start: int,
    stop: int,
    coords: Array,
    boxes: Array,
    normals: Array,
    weights: Array,
    reach: float,
    gain: float,
    counts: Array,
) -> None:
    found = scratch_for(coords)
    for tile in range(start, stop):
        qx, qy, qz = load(coords, tile, 0), load(coords, tile, 1), load(coords, tile, 2)
        nx, ny, nz = load(normals, tile, 0), load(normals, tile, 1), load(normals, tile, 2)
        for entry in range(near(coords, boxes, tile, coords, boxes, reach * reach, found)):
            leaf, bits = found[entry] >> WIDTH, found[entry] & 0xFFFF
            while bits:
                j = lowest_bit(bits)
                bits &= bits - 1
                x, y, z = coords[leaf, 0, j] - qx, coords[leaf, 1, j] - qy, coords[leaf, 2, j] - qz
                mx, my, mz = normals[leaf, 0, j], normals[leaf, 1, j], normals[leaf, 2, j]
                length = root(x * x + y * y + z * z)
                share = 1.0 / larger(length, 1e-12)
                x, y, z = x * share, y * share, z * share
                w = where_below(
                    length, reach, where_below(length, 1e-12, 0.0, weights[leaf * WIDTH + j]), 0.0
                )
                outer = w * smaller(larger(length * (2 / reach) - 0.6, 0.0), 1.0)
                inner = 2.0 * (w - outer)  # the near shell holds fewer points
                twist = (ny * mz - nz * my) * x + (nz * mx - nx * mz) * y + (nx * my - ny * mx) * z
                angles = (
                    0.5 + 0.6 * gain * (nx * x + ny * y + nz * z),
                    0.5 + 0.5 * gain * (mx * x + my * y + mz * z),
                    0.5 + 0.5 * gain * twist,
                    0.85 * gain * root(larger(1.0 - nx * mx - ny * my - nz * mz, 0.0)),
                )
                first = 0
                for k in range(4):
                    place = smaller(larger(angles[k], 0.0), 1.0) * (_BINS[k] - 1)
                    for b in range(first, first + _BINS[k]):
                        hat = larger(1.0 - magnitude(place), 0.0)
                        store(counts, tile, b, load(counts, tile, b) + hat * inner)
                        store(counts, tile, b + _SHELL, load(counts, tile, b + _SHELL) + hat * outer)
                        place -= 1.0
                    first += _BINS[k]


def mirrored(histograms: Array) -> Array:
    """Return the histograms of the mirror image, in which only the twist changes its sign."""
    columns = np.arange(2 * _SHELL).reshape(2, -1)
    twist = slice(sum(_BINS[:2]), sum(_BINS[:3]))
    columns[:, twist] = columns[:, twist][:, ::-1].copy()
    return histograms[:, columns.ravel()]


def most_alike(a: Array, b: Array) -> tuple[Array, Array]:
    """Return the nearest row of `b` for each row of `a`, and the nearest of `a` for each row of `b`."""
    # Two more columns turn the dot product into minus half the squared distance.
    rows = np.zeros((-(-len(a) // 6) * 6, a.shape[1] + 2), np.float32)
    columns = np.zeros((-(-len(b) // WIDTH) * WIDTH, a.shape[1] + 2), np.float32)
    for padded, values, own, other in ((rows, a, -2, -1), (columns, b, -1, -2)):
        padded[: len(values), :-2], padded[:, own], padded[:, other] = values, -1e30, 1
        padded[: len(values), own] = -0.5 * np.einsum("ij,ij->i", values, values)
    tiles = aligned_zeros((len(columns) // WIDTH, columns.shape[1], WIDTH))
    tiles[:] = columns.reshape(-1, WIDTH, columns.shape[1]).transpose(0, 2, 1)
    forward = np.empty(len(rows), np.int64)

    def job(start: int) -> Array:
        block = slice(start, start + _ROWS_A_JOB)
        best, backward = aligned_zeros((len(rows[block]), 2, WIDTH)), aligned_zeros((2, len(tiles), WIDTH))
        best[:, 0] = -np.inf
        _most_alike(start, rows[block], tiles, best, backward)
        lanes = best[:, 0].argmax(axis=1)
        forward[block] = best[np.arange(len(best)), 1, lanes].view(np.int32) * WIDTH + lanes
        return backward.reshape(2, -1)

    parts = np.array(each(job, range(0, len(rows), _ROWS_A_JOB), 3.0 * len(a) * len(b)))
    backward = parts[parts[:, 0].argmax(axis=0), 1, np.arange(len(columns))].view(np.int32)
    return forward[: len(a)], backward[: len(b)].astype(np.int64)


@kernel
def _most_alike(first: int, rows: Array, tiles: Array, forward: Array, backward: Array) -> None:
    """Keep the best score and its tile for each row and lane, and the best score and its row for each column.

    Six rows by one tile fill the registers of AVX2, and the tile stays in the nearest cache.
    """
    for t in range(len(tiles)):
        top, winner = splat(-np.inf), tag(0)
        for i in range(0, len(rows), 6):
            a = b = c = d = e = f = splat(0.0)
            for k in range(rows.shape[1]):
                x = load(tiles, t, k)
                a, b, c = a + x * rows[i, k], b + x * rows[i + 1, k], c + x * rows[i + 2, k]
                d, e, f = d + x * rows[i + 3, k], e + x * rows[i + 4, k], f + x * rows[i + 5, k]
            for r in range(6):
                row, old = i + r, load(forward, i + r, 0)
                winner, top = where_below(top, a, tag(first + row), winner), larger(a, top)
                store(forward, row, 1, where_below(old, a, tag(t), load(forward, row, 1)))
                store(forward, row, 0, larger(a, old))
                a, b, c, d, e = b, c, d, e, f
        store(backward, 0, t, top)
        store(backward, 1, t, winner)
