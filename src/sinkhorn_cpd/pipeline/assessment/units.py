"""Tell whether a rigid fit failed because the clouds are in different units."""

import math
from collections.abc import Callable
from dataclasses import replace

from ...recipes.base import Problem
from ...transforms import Linear
from .verdict import Doubt, Finding, Outcome

_UNITS = {
    1e6: "micrometres and metres",
    1000.0: "millimetres and metres",
    304.8: "millimetres and feet",
    100.0: "centimetres and metres",
    39.37: "inches and metres",
    25.4: "millimetres and inches",
    10.0: "millimetres and centimetres",
    3.281: "feet and metres",
    2.54: "centimetres and inches",
}
_SIZES = 1.6  # in one unit, the clouds' radii may differ by this factor


def with_unit_hint(problem: Problem, outcome: Outcome, search: Callable[[Problem], Outcome]) -> Outcome:
    """Name the pair of units that the clouds' sizes suggest, if `search` finds that they fit in those."""
    if outcome.verdict != "failed" or problem.kind != "rigid":
        return outcome
    source, ratio = problem.source, problem.target.radius / problem.source.radius
    gaps = {factor: abs(math.log(factor) - abs(math.log(ratio))) for factor in _UNITS}
    for factor in sorted(
        (factor for factor in gaps if gaps[factor] < math.log(_SIZES)), key=gaps.__getitem__
    )[:2]:
        converted = replace(source.in_unit(source.unit / (factor if ratio > 1 else 1 / factor)), cloud=None)
        plain = replace(problem.model, locks=None, landmarks=None)
        found = search(Problem(converted, problem.target, "rigid", plain, Linear.identity(source.dimension)))
        if found.confidence > 0.5 or (found.verdict == "ambiguous" and found.alternatives):
            larger, smaller = ("target", "source") if ratio > 1 else ("source", "target")
            reason = (
                f"the {smaller} fits the {larger} if it is {factor:,.7g} times as large, so their units may "
                f'differ ({_UNITS[factor]}): convert one, or use the model "similarity"'
            )
            return replace(outcome, findings=(*outcome.findings, Finding(Doubt.HINT, reason)))
    return outcome
