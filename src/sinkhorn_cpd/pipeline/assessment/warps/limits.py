"""Measures of a warp against their limits, which give both its findings and its confidence."""

from collections.abc import Iterable
from typing import NamedTuple

from ..verdict import Doubt, Finding

_SURE = 0.97  # the confidence when no measure is near its limit
_AT_LIMIT = 0.6  # the factor on it of a measure at its limit
# The factor of a finding that has no measure. A result that leaves a choice is right about one time in three.
_OPEN, _DISTORTED = 0.35, 0.7


class Limit(NamedTuple):
    """A measure that speaks against a warp above `limit`, and refutes it above `worst`.

    The odds on the warp fall as the power `steepness` of the measure.
    """

    value: float
    limit: float
    worst: float
    reason: str
    steepness: float = 6.0


def weighed(limits: Iterable[Limit], found: Iterable[Finding] = ()) -> tuple[tuple[Finding, ...], float]:
    """Return the findings, those `found` first, and the confidence."""
    findings, confidence = list(found), _SURE
    for doubt in {finding.doubt for finding in findings}:
        refuting = doubt in (Doubt.NO_EVIDENCE, Doubt.CONTRADICTED)
        confidence *= 1 - _SURE if refuting else _DISTORTED if doubt is Doubt.DISTORTED else _OPEN
    for value, limit, worst, reason, steepness in limits:
        confidence /= 1 + (1 / _AT_LIMIT - 1) * min(value / limit, 1e3) ** steepness
        if value > limit:
            findings.append(Finding(Doubt.CONTRADICTED if value > worst else Doubt.WEAK_EVIDENCE, reason))
    return tuple(findings), confidence
