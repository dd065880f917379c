"""Generalised Hough transforms: oriented points look up their likes in a table, and vote for poses.

A table is a pair of arrays: the entries under key k are `entries[starts[k]:starts[k + 1]]`.
"""

import numpy as np

from ..cloud import Array
from .jit import helper, kernel

AZIMUTHS = 24  # bins round the circle
TURNS = 32  # bins of the rotation about a reference point's normal
FACINGS = 27  # bins of an undirected normal: three faces of a cube, each in nine
_PEAK = 2  # in cells: how far a peak of the correlation hides lesser ones


@kernel
def correlate(
    start: int,
    stop: int,
    angles: Array,
    voters: Array,
    starts: Array,
    entries: Array,
    width: int,
    window: Array,
    peaks: Array,
) -> None:
    """Find, at each angle, the translations that lay the most voters on entries of their own key.

    A row of `voters` (at most 255) is x and y in cells, an azimuth in radians and a layer. Its key is
    layer × AZIMUTHS + its turned azimuth's bin. An entry is a cell, y × `width` + x, of a square grid,
    and lies further from its border than any voter from the origin. `peaks[angle]` becomes rows of votes, x
    and y, the highest first, from within `window` = (x0, x1, y0, y1).
    """
    flat, tops = np.empty(width * width, np.uint8), np.empty(width, np.uint8)
    x0, x1, y0, y1 = window[0], window[1], window[2], window[3]
    for turn in range(start, stop):
        for cell in range(len(flat)):
            flat[cell] = 0
        cosine, sine = np.cos(angles[turn]), np.sin(angles[turn])
        for i in range(len(voters)):
            x, y = cosine * voters[i, 0] - sine * voters[i, 1], sine * voters[i, 0] + cosine * voters[i, 1]
            shift = int(np.floor(y + 0.5)) * width + int(np.floor(x + 0.5))
            azimuth = int(np.floor((voters[i, 2] + angles[turn]) * (AZIMUTHS / (2 * np.pi)) + 0.5))
            key = int(voters[i, 3]) * AZIMUTHS + azimuth % AZIMUTHS
            for entry in range(np.uint64(starts[key]), np.uint64(starts[key + 1])):
                flat[np.uint64(entries[entry] - shift)] += 1
        for row in range(y0, y1):
            tops[row] = _highest(flat[row * width + x0 : row * width + x1])
        for peak in range(peaks.shape[1]):
            votes, row, column = _highest(tops[y0:y1]), y0, x0
            while tops[row] < votes:
                row += 1
            while flat[row * width + column] < votes:
                column += 1
            peaks[turn, peak, 0], peaks[turn, peak, 1], peaks[turn, peak, 2] = votes, column, row
            for near in range(max(row - _PEAK, y0), min(row + _PEAK + 1, y1)):
                for cell in range(max(column - _PEAK, x0), min(column + _PEAK + 1, x1)):
                    flat[near * width + cell] = 0
                tops[near] = _highest(flat[near * width + x0 : near * width + x1])


@helper
def _highest(votes: Array) -> int:
    best = votes[0]
    for i in range(len(votes)):
        best = max(best, votes[i])
    return best


@kernel
def pair_features(frames: Array, cloud: Array, reach: int, features: Array) -> None:
    """Describe the pair of each reference point with each oriented point of `cloud`, (6, N) float32.

    A frame (3, 4) moves its reference to the origin and its normal to z. `features[reference, point]` becomes
    key × 256 + the point's azimuth in 256ths of a circle. The key bins its height, its distance from z,
    and its normal as seen from that axis. Pairs beyond `reach`, or too near the axis, get -1.
    """
    xs, ys, zs, us, vs, ws = cloud[0], cloud[1], cloud[2], cloud[3], cloud[4], cloud[5]
    limit, middle, slant = np.float32((reach - 1) ** 2), np.float32(reach + 0.5), np.float32(0.3)
    for i in range(len(frames)):
        m, out = frames[i], features[i]
        xx, xy, xz, x0, yx, yy, yz, y0 = (
            m[0, 0],
            m[0, 1],
            m[0, 2],
            m[0, 3],
            m[1, 0],
            m[1, 1],
            m[1, 2],
            m[1, 3],
        )
        zx, zy, zz, z0 = m[2, 0], m[2, 1], m[2, 2], m[2, 3]
        for j in range(len(xs)):  # without branches, so that it vectorises
            x, y = xx * xs[j] + xy * ys[j] + xz * zs[j] + x0, yx * xs[j] + yy * ys[j] + yz * zs[j] + y0
            u, v = xx * us[j] + xy * vs[j] + xz * ws[j], yx * us[j] + yy * vs[j] + yz * ws[j]
            z, w = zx * xs[j] + zy * ys[j] + zz * zs[j] + z0, zx * us[j] + zy * vs[j] + zz * ws[j]
            radius = np.sqrt(x * x + y * y)
            usable = (radius > np.float32(1.5)) & (radius * radius + z * z < limit)
            x, y = x / radius, y / radius
            u, v = u * x + v * y, v * x - u * y
            first, second = abs(u) > max(abs(v), abs(w)), abs(v) > max(abs(u), abs(w))
            main = u if first else v if second else w
            u, v = (w if first else u) / main, (w if second else v) / main
            facing = 9 * first + 18 * second + 3 * (u > -slant) + 3 * (u > slant) + (v > -slant) + (v > slant)
            key = (np.int32(radius) * 2 * reach + np.int32(z + middle)) * FACINGS + facing
            least = min(abs(x), abs(y))
            angle = least * (np.float32(40.3) + np.float32(9.8) * least * least)  # arcsin, up to 45°
            angle = angle if abs(x) > abs(y) else np.float32(64) - angle
            angle = angle if x > 0 else np.float32(128) - angle
            turn = np.int32(np.float32(256.5) + (angle if y > 0 else -angle)) & 255
            out[j] = key * 256 + turn if usable else -1


@kernel
def vote_pairs(features: Array, starts: Array, entries: Array, references: int, peaks: Array) -> None:
    """Let each row of `features` vote for a reference of the model and a rotation about its normal.

    The table's entries are a reference × 256 + an azimuth. `peaks[row]` becomes the votes in the best two
    neighbouring bins, the reference, and the rotation from model to scene in circles.
    """
    tally, usable = np.empty(references * TURNS, np.uint16), np.empty(features.shape[1] + 1, np.int32)
    for row in range(len(features)):
        count = 0
        for j in range(features.shape[1]):
            usable[count] = features[row, j]
            count += features[row, j] >= 0
        for cell in range(len(tally)):
            tally[cell] = 0
        for j in range(count):
            key, turn = usable[j] >> 8, usable[j] & 255
            for k in range(np.uint64(starts[key]), np.uint64(starts[key + 1])):
                tally[np.uint64((entries[k] & ~255 | (turn - entries[k]) & 255) >> 3)] += 1
        least, peaks[row, 0] = int(_highest(tally)) * 2 // 3, -1
        for cell in range(len(tally)):
            if tally[cell] >= least:
                first, own = cell & -TURNS, 1.0 * tally[cell]
                before, after = (
                    1.0 * tally[first + (cell - 1) % TURNS],
                    1.0 * tally[first + (cell + 1) % TURNS],
                )
                if own + max(before, after) > peaks[row, 0]:
                    lean = (after - before) / (before + own + after + 1e-9)
                    peaks[row, 0], peaks[row, 1] = own + max(before, after), cell // TURNS
                    peaks[row, 2] = (cell % TURNS + 7 / 16 + lean) / TURNS
