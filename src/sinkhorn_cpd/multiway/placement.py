"""What a merge found, as plain values."""

from dataclasses import dataclass, field
from typing import Any

from ..cloud import Array
from ..result import Verdict


@dataclass(frozen=True, eq=False)
class Link:
    """A pair that was tried.

    Attributes:
        source, target: The scans' places in the list.
        verdict, reasons, overlap, rmse: As `register` gives them.
        matrix: What the pair alone gave, from source to target.
        kept: Whether the poses rest on it. A "good" link that is not kept was contradicted by others.
        misfit: How far the poses leave it unmet at its overlap, in the scans' unit; NaN between groups.
    """

    source: int
    target: int
    verdict: Verdict
    reasons: tuple[str, ...]
    overlap: float
    rmse: float
    matrix: Array = field(repr=False)
    kept: bool
    misfit: float


@dataclass(frozen=True, eq=False)
class Placement:
    """A pose for each scan that fits, and how far to trust them.

    Attributes:
        poses: For each scan, the matrix that takes it to the common frame, or None if it is unplaced. The
            frame is that of the first scan in the largest group, or that of the starting poses.
        verdict: "good" if every scan is placed beyond doubt, "failed" if no two fit, and else "ambiguous".
        reasons: Why, in plain words.
        unplaced: The reason for each scan without a pose, by its place in the list.
        groups: Each set of two or more scans that fit together, the largest first: the matrix that takes
            each member to the frame of the group's first, or to that of the starting poses.
        links: Every pair that was tried.
        names: Each scan's path, or "scan 3" for one that was given in memory.
    """

    poses: list[Array | None] = field(repr=False)
    verdict: Verdict
    reasons: tuple[str, ...]
    unplaced: dict[int, str]
    groups: tuple[dict[int, Array], ...] = field(repr=False)
    links: tuple[Link, ...] = field(repr=False)
    names: tuple[str, ...] = field(repr=False)
    scans: tuple[Any, ...] = field(repr=False)
