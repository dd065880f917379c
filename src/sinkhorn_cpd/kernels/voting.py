"""Generalised Hough transforms: oriented points look up their likes in a table, and vote for poses.

A table is a pair of arrays: the entries under key k are `entries[starts[k]:starts[k + 1]]`.
"""

import numpy as np

from ..cloud import Array
from .jit import helper, kernel

AZIMUTHS = 24  # bins round the circle
TURNS = 32  # bins of the rotation about a reference point's normal
FACINGS = 27  # bins of an undirected normal: three faces of a cube, each in nine


@kernel
def tabulate(keys: Array, values: Array, count: int, most: int) -> tuple[Array, Array]:
    """Return the table of int32 `values` under `count` keys. Values under any other key are left out.

    Of a key's values, at most `most` are kept, evenly spaced.
    """
    starts, totals, seen = np.zeros(count + 1, np.int64), np.zeros(count, np.int64), np.zeros(count, np.int64)
    for key in keys:
        if 0 <= key < count:
            totals[key] += 1
    for key in range(count):
        starts[key + 1] = starts[key] + min(totals[key], most)
    entries = np.empty(starts[count], np.int32)
    for i in range(len(keys)):
        key = keys[i]
        if 0 <= key < count:
            place = seen[key] if totals[key] <= most else seen[key] * most // totals[key]
            entries[starts[key] + place] = values[i]
            seen[key] += 1
    return starts, entries


@kernel
def dilate(starts: Array, entries: Array, width: int) -> tuple[Array, Array]:
    """Return a table of grid cells in which each covers the 2 × 2 from itself on, and none is repeated."""
    owners, count = np.zeros(width * width, np.int32), 0
    wide_starts, wide = np.zeros(len(starts), np.int64), np.empty(4 * len(entries) + 1, np.int32)
    for key in range(1, len(starts)):
        for entry in range(starts[key - 1], starts[key]):
            for corner in range(4):
                wide[count] = cell = entries[entry] + (corner >> 1) * width + (corner & 1)
                count += owners[cell] != key
                owners[cell] = key
        wide_starts[key] = count
    return wide_starts, wide[:count]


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

    A row of `voters` is x and y in cells, an azimuth in radians, a layer and a whole number of votes. Its key
    is layer × AZIMUTHS + its turned azimuth's bin. An entry is a cell, y × `width` + x, of a square grid, and
    lies further from its border than any voter from the origin.

    `peaks[angle]`, zeros at first, becomes rows of votes, x and y: the highest local maxima in `window`,
    which is (x0, x1, y0, y1) and leaves out the border.
    """
    grid, tops = np.empty(width * width, np.int16), np.empty(width, np.int16)
    for turn in range(start, stop):
        for cell in range(len(grid)):
            grid[cell] = 0
        cosine, sine, best = np.cos(angles[turn]), np.sin(angles[turn]), peaks[turn]
        for i in range(len(voters)):
            x, y = cosine * voters[i, 0] - sine * voters[i, 1], sine * voters[i, 0] + cosine * voters[i, 1]
            shift, votes = int(np.floor(y + 0.5)) * width + int(np.floor(x + 0.5)), np.int16(voters[i, 4])
            azimuth = int(np.floor((voters[i, 2] + angles[turn]) * (AZIMUTHS / (2 * np.pi)) + 0.5))
            key = int(voters[i, 3]) * AZIMUTHS + azimuth % AZIMUTHS
            for entry in range(np.uint64(starts[key]), np.uint64(starts[key + 1])):
                grid[np.uint64(entries[entry] - shift)] += votes
        least, worst = 1, 0
        for row in range(window[2], window[3]):
            tops[row] = _highest(grid[row * width + window[0] : row * width + window[1]])
            least = max(least, tops[row] // 2)
        for row in range(window[2], window[3]):
            if tops[row] < least:
                continue
            for cell in range(row * width + window[0], row * width + window[1]):
                own = grid[cell]
                if own < least or own <= grid[cell - 1] or own < grid[cell + 1]:
                    continue
                top, mass, x, y = True, 0.0, 0.0, 0.0
                for k in range(9):
                    other = grid[cell + (k // 3 - 1) * width + k % 3 - 1]
                    top &= other < own or (other == own and k >= 4)
                    excess = max(other - 0.7 * own, 0.0)
                    mass, x, y = mass + excess, x + excess * (k % 3 - 1), y + excess * (k // 3 - 1)
                if top:
                    best[worst, 0], best[worst, 1], best[worst, 2] = (
                        own,
                        cell % width + x / mass,
                        row + y / mass,
                    )
                    for k in range(len(best)):
                        worst = k if best[k, 0] < best[worst, 0] else worst
                    least = max(least, int(best[worst, 0]) + 1)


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


@kernel
def first_apart(places: Array, apart: float, most: int) -> Array:
    """Return at most `most` rows of `places`, in order, that are each over `apart` from those kept before."""
    kept, count = np.empty(most, np.int64), 0
    for row in range(len(places)):
        alone = count < most
        for k in range(count):
            if not alone:
                break
            square = 0.0
            for axis in range(places.shape[1]):
                square += (places[row, axis] - places[kept[k], axis]) ** 2
            alone = square > apart * apart
        if alone:
            kept[count] = row
            count += 1
    return kept[:count]
