"""Rows of numbers to text and back, a block at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from ..cloud import Array
from ..errors import InputError
from .columns import BLOCK, blocks, native
from .polygons import Ragged

T = TypeVar("T")


def number_rows(values: Array) -> Iterator[str]:
    """Yield each of (N,) values or (N, K) rows as the shortest numbers that read back exactly."""
    import msgspec

    for rows in blocks(len(values)):
        block = np.ascontiguousarray(native(values[rows]))
        if block.dtype.kind == "f" and not (block.itemsize == 8 and np.isfinite(block).all()):
            # JSON has no NaN, and would spell out a float32's rounding.
            yield from map(" ".join, block.reshape(len(block), -1).astype(str).tolist())
            continue
        text = msgspec.json.encode(block.tolist()).decode()
        yield from text[1:-1].split(",") if block.ndim == 1 else text[2:-2].replace(",", " ").split("] [")


def parse_block(
    parse: Callable[[Sequence[str]], T], lines: Sequence[str], numbers: Sequence[int], wanted: str
) -> T:
    """Return `parse(lines)`. If that raises a ValueError, halve the lines until the bad one is alone."""
    try:
        return parse(lines)
    except ValueError:
        pass
    if half := len(lines) // 2:
        parse_block(parse, lines[:half], numbers[:half], wanted)
        parse_block(parse, lines[half:], numbers[half:], wanted)
    raise InputError(f"line {numbers[0]}: expected {wanted}, but found {lines[0].strip()[:60]!r}")


def parse_columns(lines: Sequence[str], numbers: Sequence[int], width: int, skip: int = 0) -> Array:
    """Return `width` words of each line as float64, after `skip` others; `numbers` count the lines."""

    def parse(block: Sequence[str]) -> Array:
        return np.loadtxt(block, usecols=range(skip, skip + width), comments=None, ndmin=2)

    return parse_block(parse, lines, numbers, f"{width} numbers") if lines else np.empty((0, width))


def parse_ragged(lines: Sequence[str]) -> Ragged:
    """Return all numbers of each line, or raise a ValueError."""
    texts = (" nan ".join([*lines[start : start + BLOCK], ""]) for start in range(0, len(lines), BLOCK))
    values = np.concatenate([np.empty(0), *(np.loadtxt([text], comments=None, ndmin=1) for text in texts)])
    ends = np.flatnonzero(np.isnan(values))
    if len(ends) != len(lines):
        raise ValueError("a line holds NaN")
    return Ragged(np.diff(ends, prepend=-1) - 1, np.delete(values, ends))
