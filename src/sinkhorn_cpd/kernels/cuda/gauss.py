# mypy: ignore-errors
"""The Triton kernel: truncated Gaussian sums and moments for many jobs at once, over the trees of `tiles`.

Each output row is written by one program, which adds its terms in a fixed order. There are no atomics, so
a result depends neither on timing nor on the other jobs of its launch. Distances come from differences and
never from a matrix product, so TF32 plays no part. Whatever grows with the points is indexed in 64 bits.
"""

import struct

import triton
import triton.language as tl

# One row of the table of jobs. Its addresses point to float32, and its fields are, in order:
#   0, 1     the queries' `Tiles.coords` and their number
#   2, 3, 4  the references' `Tiles.coords`, their number and their `Tiles.boxes`
#   5        the references' weights
#   6        the queries' counts, or 0 if no scaling is wanted
#   7        the output: the sums, then either the scalings or the variances and the (N, D) steps to the means
#   8 to 11  the exponent's factor in base 2, reach², and the scaling's floor and power
JOB = struct.Struct("8q4d32x")  # padded, so that the points after the table start on a cache line
_FIELDS = tl.constexpr(JOB.size // 8)
OPTIONS = {"num_warps": 4}


@triton.jit
def _address(field: tl.tensor) -> tl.tensor:
    return tl.load(field).to(tl.pointer_type(tl.float32))


@triton.jit
def _number(field: tl.tensor) -> tl.tensor:
    return tl.load(field).to(tl.float64, bitcast=True).to(tl.float32)


@triton.jit
def _gap2(corners: tl.tensor, present: tl.tensor, low: tl.tensor, high: tl.tensor) -> tl.tensor:
    """Return the squared gap along one axis between an interval and the 16 boxes of a node."""
    lower, upper = tl.load(corners, present, other=0.0), tl.load(corners + 48, present, other=0.0)
    gap = tl.where(present, tl.maximum(tl.maximum(lower - high, low - upper), 0.0), 0.0)
    return gap * gap


@triton.jit(do_not_specialize=["first"])
def gauss(
    memory: tl.tensor,
    first: tl.int32,
    DIMENSION: tl.constexpr,
    MOMENTS: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Program (i, j) serves the i-th `ROWS` queries of job `first` + j, in the table that opens `memory`.

    It takes the references `BLOCK` at a time. The first three axes stay in registers.
    """
    AXES: tl.constexpr = 3 if DIMENSION < 3 else DIMENSION
    job = memory.to(tl.pointer_type(tl.int64)) + (first + tl.program_id(1)).to(tl.int64) * _FIELDS
    size, top = tl.load(job + 1), tl.program_id(0).to(tl.int64) * ROWS
    if top >= size:
        return
    coords, count, boxes, weights = _address(job + 2), tl.load(job + 3), _address(job + 4), _address(job + 5)
    rate, reach2 = _number(job + 8), _number(job + 9)

    rows = top + tl.arange(0, ROWS)
    used = tl.minimum(rows, size - 1)  # spare rows repeat the last query, which keeps the box tight
    queries = _address(job) + (used >> 4) * (16 * AXES) + (used & 15)
    qx, qy, qz = tl.load(queries), tl.load(queries + 16), tl.load(queries + 32)
    x0, y0, z0 = tl.min(qx), tl.min(qy), tl.min(qz)
    x1, y1, z1 = tl.max(qx), tl.max(qy), tl.max(qz)

    mass = tl.zeros((ROWS, BLOCK), tl.float32)
    px, py, pz, square = mass, mass, mass, mass
    axes = tl.arange(0, 32)[None, :]
    pull = tl.zeros((ROWS, 32), tl.float32)
    lanes, columns = tl.arange(0, 16), tl.arange(0, BLOCK)
    offsets = (columns >> 4) * (16 * AXES) + (columns & 15)

    # Walk the tree without a stack. The references before `start` are done. Each node of the present level
    # spans 2**shift references, and the level begins at node `level`. The leaves of this walk are the lowest
    # nodes, of 256 references; a cloud that has only one has no box around it.
    start, shift, level = count * 0, count * 0 + 12, (count + 255) >> 8
    present = tl.zeros((16,), tl.int64) + count > 256
    while start < count:
        corners = boxes + (level + (start >> shift)) * 96 + lanes
        gap2 = _gap2(corners, present, x0, x1) + _gap2(corners + 16, present, y0, y1)
        gap2 += _gap2(corners + 32, present, z0, z1)
        child = (start >> (shift - 4)) & 15
        near = tl.min(tl.where((gap2 < reach2) & (lanes >= child), lanes, 16))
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
                x = tl.load(references, real, other=0.0)[None, :] - qx[:, None]
                y = tl.load(references + 16, real, other=0.0)[None, :] - qy[:, None]
                z = tl.load(references + 32, real, other=0.0)[None, :] - qz[:, None]
                d2 = x * x + y * y + z * z
                if AXES > 3:
                    for k in range(3, AXES):
                        gap = _gaps(references, real, queries, k)
                        d2 += gap * gap
                w = tl.where(d2 < reach2, tl.exp2(d2 * rate), 0.0)
                w *= tl.load(weights + (start + block) + columns, real, other=0.0)[None, :]
                mass += w
                if MOMENTS:
                    px, py, pz, square = px + w * x, py + w * y, pz + w * z, square + w * d2
                    if AXES > 3:
                        for k in range(3, AXES):
                            total = tl.sum(w * _gaps(references, real, queries, k), 1)
                            pull += tl.where(axes == k, total[:, None], 0.0)
            start += 256

    output, real_rows, sums = _address(job + 7), rows < size, tl.sum(mass, 1)
    tl.store(output + rows, sums, real_rows)
    if MOMENTS:
        divisor = tl.where(sums > 0, sums, 1.0)  # it may be subnormal, so its reciprocal is never formed
        steps = output + 2 * size + rows * DIMENSION
        variances = tl.div_rn(tl.sum(square, 1), divisor)
        for k in tl.static_range(DIMENSION):
            if k < 3:
                step = tl.div_rn(tl.sum((px, py, pz)[k], 1), divisor)
            else:
                step = tl.div_rn(tl.sum(tl.where(axes == k, pull, 0.0), 1), divisor)
            tl.store(steps + k, step, real_rows)
            variances -= step * step
        tl.store(output + size + rows, tl.maximum(variances, 0.0), real_rows)
    elif tl.load(job + 6) != 0:
        scalings = tl.exp2(-_number(job + 11) * tl.log2(tl.maximum(sums, _number(job + 10))))
        tl.store(output + size + rows, scalings * tl.load(_address(job + 6) + used), real_rows)


@triton.jit
def _gaps(references: tl.tensor, real: tl.tensor, queries: tl.tensor, axis: tl.tensor) -> tl.tensor:
    return tl.load(references + 16 * axis, real, other=0.0)[None, :] - tl.load(queries + 16 * axis)[:, None]
