# mypy: ignore-errors
"""The Triton kernel: truncated sums and moments for many jobs at once, over the trees of `tiles`.

Each output row is written by one program, which adds its terms in a fixed order. There are no atomics, so
a result depends neither on timing nor on the other jobs of its launch. Distances come from differences and
never from a matrix product, so TF32 plays no part. Whatever grows with the points is indexed in 64 bits.
"""

import struct

import triton
import triton.language as tl

from .. import shaped

# What a launch computes: one of the three forms of `shaped`, or one of these.
SUMS, MOMENTS = -2, -1
FORMS = SUMS, MOMENTS, shaped.ROUND, shaped.FLATTENED, shaped.TRICUBE
_SUMS, _MOMENTS, _, _FLATTENED, _TRICUBE = map(tl.constexpr, FORMS)

# One row of the table of jobs. Its addresses point to float32, and its fields are, in order:
#   0, 1     the queries' `Tiles.coords` and their number
#   2, 3, 4  the references' `Tiles.coords`, their number and their `Tiles.boxes`
#   5        the references' weights, which for a shaped form three rows of axes follow
#   6        the queries' counts, or 0 if no scalings are wanted
#   7        the output, in rows of one number for each query:
#              SUMS: the sums, and the scalings if wanted
#              MOMENTS: the sums, the variances and D rows of steps to the means
#              shaped: the sums, the mean squares, D rows of mean offsets and the upper triangle of a aᵀ
#   8, 9     the exponent's factor in base 2 (for TRICUBE, 1 / reach), and reach²
#   10 to 12 the scalings' power, floor and uniform term
JOB = struct.Struct("8q5d24x")  # padded, so that the points after the table start on a cache line
_FIELDS = tl.constexpr(JOB.size // 8)
_FAINT = tl.constexpr(2.0**-60)
OPTIONS = {"num_warps": 4, "enable_fp_fusion": True}  # Triton 3.10 no longer fuses by default


@triton.jit(do_not_specialize=["first"])
def gauss(
    memory: tl.tensor,
    first: tl.int32,
    DIMENSION: tl.constexpr,
    FORM: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Program (i, j) serves the i-th `ROWS` queries of job `first` + j, in the table that opens `memory`.

    It takes the references `BLOCK` at a time. The first three axes stay in registers.
    """
    AXES: tl.constexpr = 3 if DIMENSION < 3 else DIMENSION
    row = (first + tl.program_id(1)).to(tl.int64) * _FIELDS
    job, numbers = memory.to(tl.pointer_type(tl.int64)) + row, memory.to(tl.pointer_type(tl.float64)) + row
    size, top = tl.load(job + 1), tl.program_id(0).to(tl.int64) * ROWS
    if top >= size:
        return
    coords, count = tl.load(job + 2).to(memory.dtype), tl.load(job + 3)
    boxes, weights = tl.load(job + 4).to(memory.dtype), tl.load(job + 5).to(memory.dtype)
    rate, reach2 = tl.load(numbers + 8).to(tl.float32), tl.load(numbers + 9).to(tl.float32)

    rows = top + tl.arange(0, ROWS)
    used = tl.minimum(rows, size - 1)  # spare rows repeat the last query, which keeps the box tight
    queries = tl.load(job).to(memory.dtype) + (used >> 4) * (16 * AXES) + (used & 15)
    qx, qy, qz = tl.load(queries), tl.load(queries + 16), tl.load(queries + 32)
    low, high = (tl.min(qx), tl.min(qy), tl.min(qz)), (tl.max(qx), tl.max(qy), tl.max(qz))

    # Each thread adds to its own column of these, and the columns are summed once, at the end.
    mass = tl.full((ROWS, BLOCK), 0.0, tl.float32)
    px, py, pz, square = mass, mass, mass, mass
    aa, ab, ac, bb, bc, cc = mass, mass, mass, mass, mass, mass
    pull, axes = tl.full((ROWS, 32), 0.0, tl.float32), tl.arange(0, 32)[None, :]  # for the further axes
    columns = tl.arange(0, BLOCK)
    offsets = (columns >> 4) * (16 * AXES) + (columns & 15)

    # Walk the tree without a stack. The references before `start` are done. Each node of the present level
    # spans 2**shift references, and the level begins at node `level`. The leaves of this walk are the lowest
    # nodes, of 256 references.
    start, shift, level = count * 0, count * 0 + 12, (count + 255) >> 8
    while start < count:
        child = (start >> (shift - 4)) & 15
        near = child
        if count > 256:  # a lone leaf has no box around it
            near = _first_near(boxes + (level + (start >> shift)) * 96, child, low, high, reach2)
        start += (near - child) << (shift - 4)
        if near == 16:
            level += ((count - 1) >> shift) + 1
            shift += 4
        elif shift > 12:
            shift -= 4
            level -= ((count - 1) >> shift) + 1
        else:
            left = tl.minimum(count - start, 256).to(tl.int32)
            for block in tl.static_range(0, 256, BLOCK):
                real = columns < left - block
                references = coords + (start + block) * AXES + offsets
                values = weights + (start + block) + columns
                x = tl.load(references, real, other=0.0)[None, :] - qx[:, None]
                y = tl.load(references + 16, real, other=0.0)[None, :] - qy[:, None]
                z = tl.load(references + 32, real, other=0.0)[None, :] - qz[:, None]
                d2 = x * x + y * y + z * z
                if AXES > 3:
                    for k in range(3, AXES):
                        gap = _gaps(references, real, queries, k)
                        d2 += gap * gap
                if FORM > _MOMENTS:
                    a = tl.load(values + count, real, other=0.0)[None, :]
                    b = tl.load(values + 2 * count, real, other=0.0)[None, :]
                    c = tl.load(values + 3 * count, real, other=0.0)[None, :]
                if FORM == _FLATTENED:
                    across = a * x + b * y + c * z
                    x, y, z, d2 = x + a * across, y + b * across, z + c * across, d2 + across * across
                if FORM == _TRICUBE:
                    r = tl.minimum(tl.sqrt(d2) * rate, 1.0)
                    w = r * (1.0 - r * r * r) * (1.0 - r * r * r)
                else:
                    w = tl.exp2(d2 * rate)
                w = tl.where(d2 < reach2, w, 0.0) * tl.load(values, real, other=0.0)[None, :]
                mass += w
                if FORM != _SUMS:
                    px, py, pz, square = px + w * x, py + w * y, pz + w * z, square + w * d2
                    if AXES > 3:
                        for k in range(3, AXES):
                            total = tl.sum(w * _gaps(references, real, queries, k), 1)
                            pull += tl.where(axes == k, total[:, None], 0.0)
                if FORM > _MOMENTS:
                    aa, ab, ac = aa + w * (a * a), ab + w * (a * b), ac + w * (a * c)
                    bb, bc, cc = bb + w * (b * b), bc + w * (b * c), cc + w * (c * c)
            start += 256

    output, wanted, sums = tl.load(job + 7).to(memory.dtype) + rows, rows < size, tl.sum(mass, 1)
    tl.store(output, sums, wanted)
    if FORM == _SUMS:
        if tl.load(job + 6) != 0:
            power, floor = tl.load(numbers + 10).to(tl.float32), tl.load(numbers + 11).to(tl.float32)
            base = tl.maximum(sums, floor) + tl.load(numbers + 12).to(tl.float32)
            counts = tl.load(tl.load(job + 6).to(memory.dtype) + used)
            tl.store(output + size, counts * tl.exp2(-power * tl.log2(base)), wanted)
    else:
        # The sums may be subnormal, and the division of Triton 3.4 and 3.5 takes those for 0.
        gain = tl.where(sums < _FAINT, 1 / _FAINT, 1.0)
        divisor = tl.where(sums * gain > 0, sums * gain, 1.0)
        spread = tl.div_rn(tl.sum(square, 1) * gain, divisor)
        for k in tl.static_range(DIMENSION):
            terms = (px, py, pz)[k] if k < 3 else tl.where(axes == k, pull, 0.0)
            step = tl.div_rn(tl.sum(terms, 1) * gain, divisor)
            tl.store(output + (2 + k) * size, step, wanted)
            if FORM == _MOMENTS:
                spread -= step * step
        tl.store(output + size, tl.maximum(spread, 0.0), wanted)
        if FORM > _MOMENTS:
            for k in tl.static_range(6):
                outer = tl.div_rn(tl.sum((aa, ab, ac, bb, bc, cc)[k], 1) * gain, divisor)
                tl.store(output + (2 + DIMENSION + k) * size, outer, wanted)


@triton.jit
def _first_near(
    node: tl.tensor, child: tl.tensor, low: tl.tuple, high: tl.tuple, reach2: tl.tensor
) -> tl.tensor:
    """Return the first of a node's boxes, from `child` on, that is in reach of a given box; or else 16."""
    lanes, gap2 = tl.arange(0, 16), tl.full((16,), 0.0, tl.float32)
    for k in tl.static_range(3):
        lower, upper = tl.load(node + 16 * k + lanes), tl.load(node + 16 * (k + 3) + lanes)
        gap = tl.maximum(tl.maximum(lower - high[k], low[k] - upper), 0.0)
        gap2 += gap * gap
    return tl.min(tl.where((gap2 < reach2) & (lanes >= child), lanes, 16)).to(tl.int64)


@triton.jit
def _gaps(references: tl.tensor, real: tl.tensor, queries: tl.tensor, axis: tl.tensor) -> tl.tensor:
    return tl.load(references + 16 * axis, real, other=0.0)[None, :] - tl.load(queries + 16 * axis)[:, None]
