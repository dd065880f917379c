"""What the inspection of one scan gives."""

from dataclasses import dataclass
from typing import Literal

from ..transforms import Transform

Status = Literal["pass", "fail", "doubt", "unaligned", "error"]


@dataclass(frozen=True)
class Place:
    """A peak of the deviation.

    Attributes:
        deviation: Positive where there is too much material.
        position: In the model's coordinates.
        points: How many points round it are out of tolerance.
    """

    deviation: float
    position: tuple[float, float, float]
    points: int


@dataclass(frozen=True, eq=False)
class Inspection:
    """Lengths are in the model's unit. A scan that could not be aligned or read has None for its figures.

    Attributes:
        status: "pass", "fail" or "doubt"; "unaligned" if no pose was found; "error" if it could not be read.
        reasons: Why it did not pass.
        verdict, verdict_reasons: Those of the alignment.
        transform: From the scan's file to the model, a change of unit included.
        poses: How many tied poses were measured.
        lowest, highest: The extreme deviations, with the noise filtered out.
        places: The worst places, the worst first.
        rms, noise: Of the deviations as measured, and of one point about its neighbours.
        within: The share of the measured points that are within tolerance.
        coverage: The share of the model's area that was scanned.
        measured, left_out: The points on the part, and those of table, fixture and strays.
        scan: The file's path, or "" for a cloud in memory.
        resumed: Whether the result was in the output folder already.
    """

    status: Status
    reasons: tuple[str, ...] = ()
    verdict: Literal["good", "ambiguous", "failed"] | None = None
    verdict_reasons: tuple[str, ...] = ()
    transform: Transform | None = None
    poses: int = 0
    lowest: float | None = None
    highest: float | None = None
    places: tuple[Place, ...] = ()
    rms: float | None = None
    noise: float | None = None
    within: float | None = None
    coverage: float | None = None
    measured: int = 0
    left_out: int = 0
    scan: str = ""
    resumed: bool = False
