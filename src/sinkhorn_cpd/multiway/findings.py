"""What speaks against a merge, and why a scan has no pose."""

from collections.abc import Sequence

from scipy.cluster.hierarchy import DisjointSet

from ..cloud import Array
from ..pipeline.assessment.verdict import Doubt, Finding
from .placement import Link
from .view_graph import Pair, ViewGraph

_NAMED = 3  # doubtful links that the reasons name


def assess(graph: ViewGraph, suspects: dict[Pair, Finding], names: Sequence[str]) -> list[Finding]:
    """State what speaks against the poses of the largest group."""
    placed = set(graph.members[0])
    if len(placed) < 2:
        return [Finding(Doubt.NO_EVIDENCE, "no two scans fit together")]
    findings = [
        Finding(doubt, f"{names[graph.numbers[source]]} on {names[graph.numbers[target]]}: {reason}")
        for (source, target), (doubt, reason) in _doubts(graph, suspects).items()
        if source in placed
    ]
    if more := findings[_NAMED:]:
        count = f"{len(more)} more link{'s are' if len(more) > 1 else ' is'}"
        findings[_NAMED:] = [Finding(more[0].doubt, f"{count} in doubt")]
    if missing := len(names) - len(placed):
        reason = f"{missing} of {len(names)} scans {'is' if missing == 1 else 'are'} unplaced"
        findings.insert(0, Finding(Doubt.INCOMPLETE, reason))
    return findings


def _doubts(graph: ViewGraph, suspects: dict[Pair, Finding]) -> dict[Pair, Finding]:
    """Return the links on which poses rest though they are in doubt."""
    linked = graph.linked
    rivalled = Finding(Doubt.RIVALS, "another link places them otherwise, about as well")
    doubts = suspects | {linked[link]: rivalled for link in graph.groups.contested}
    own, sure = {pair: _own_doubt(graph, pair) for pair in graph.kept}, DisjointSet(range(len(graph)))
    for pair in sorted(own, key=lambda pair: own[pair] is not None):
        if sure.merge(*pair) and (finding := own[pair]):
            doubts[pair] = finding
    return doubts


def _own_doubt(graph: ViewGraph, pair: Pair) -> Finding | None:
    """Return what speaks against a link by itself, which matters if no links without a doubt can stand in."""
    if (measurement := graph.measurements[pair]).verdict != "good":
        return Finding(Doubt.WEAK_EVIDENCE, "; ".join(measurement.reasons))
    return (
        Finding(Doubt.RIVALS, "they fit only far from their starting poses") if graph.strays(pair) else None
    )


def why_unplaced(
    scan: int, groups: Sequence[dict[int, Array]], links: Sequence[Link], names: Sequence[str]
) -> str:
    for group in groups:
        if scan in group:
            return (
                f"it is in a group of {len(group)} scans, from {names[min(group)]}, that fits no larger one"
            )
    own = [link for link in links if scan in (link.source, link.target)]
    if any(link.verdict == "good" for link in own):
        return "where it would fit one scan, it passes through others, or through space that they saw empty"
    if doubtful := [link for link in own if link.verdict == "ambiguous"]:
        best = max(doubtful, key=lambda link: link.overlap)
        other = names[best.source + best.target - scan]
        return f"its fit with {other} is ambiguous: {'; '.join(best.reasons)}"
    return f"it fits none of the {len(own)} scans that were tried with it"
