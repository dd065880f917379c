"""The findings on a rigid or similarity pose."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...geometry.pyramid import FEW
from ...solvers.loop import Solution
from ...transforms import Linear
from ..hypothesis import Hypothesis, Ranked
from ..resolution import COARSE
from ..scene import Kind, Scene
from ..verification.fine import AGREEING, COVERED, FIRMNESS, OTHER_OVER, OVER
from ..verification.ranking import CLEAR, GOOD, confidence, rivals, standing, usurper
from .degeneracy import direction
from .verdict import Doubt, Finding, Outcome

_LIKELY = -0.8  # log odds below which a pose is wrong more than two times in three
# Shapes with an open motion cannot show firmness. They match if, in log odds, so much agrees and overlaps.
_SLIDING = 1.5, -1.0
_WHOLLY = 2.3, 2.9, -3.5  # 91 % within a cell, 95 % over the other, and 3 % facing the least-held way
_UNLIKE = 0.25  # a surface's mean flatness exceeds a volume's by more
_LOOSE_TURN = math.radians(0.45)  # a standard deviation that puts one pose in twenty a degree off
_UNEVEN = 2.5  # such a turn is weak if it is this many times as uncertain as the firmest
_WHOLE, _STRIP = 0.8, 6.0  # clouds that overlap less share a strip, which is this much looser anyway
_SHORT, _ASTRAY = 0.02, 0.1  # in radii: a method that stops this far from the best fit is doubtful, and wrong


def assess(scene: Scene, ranked: Ranked) -> Outcome:
    """State what speaks against the first hypothesis."""
    best = ranked[0] if ranked else None
    if best is None or best.fit is None:
        return _no_pose(scene, ())
    if not scene.plausible(best.pose[None])[0] or (
        scene.mirrored(best.pose) and not scene.problem.allow_mirror
    ):
        return _no_pose(scene, (best,) if best.odds > CLEAR else ())
    fit, best = best.fit, replace(best, odds=standing(scene, ranked))
    chance, better = confidence(scene, ranked), usurper(scene, ranked)
    weak = _weak_directions(best) if fit.overlap else ()
    sliding = fit.degenerate
    tied = [] if sliding else [rival for rival, lead in rivals(scene, ranked) if lead < CLEAR]
    findings = [_usurped(scene, better)] if better else list(_refutations(scene, best, sliding))
    if findings:
        weak, tied = (), [better] if better and not scene.mirrored(better.pose) else []
    else:
        findings += [Finding(Doubt.DEGENERATE, f"the shapes leave the pose open: {'; '.join(weak)}")] * bool(
            weak
        )
        findings += rivalry(len(tied))
    if not findings and chance < GOOD:
        reason = f"the evidence is thin: a pose that fits like this is right {chance:.0%} of the time"
        findings.append(Finding(Doubt.WEAK_EVIDENCE, reason))
    findings += _shortfall(scene, best)
    ceiling = 0.1 if any(f.doubt in (Doubt.CONTRADICTED, Doubt.DEGENERATE) for f in findings) else 1.0
    return Outcome(
        Solution(fit.pose, list(fit.history), fit.converged),
        tuple(findings),
        min(chance, ceiling if sliding or not weak else 0.5),
        fit.overlap,
        fit.rmse,
        fit.tolerance,
        tuple(Linear(rival.pose) for rival in tied),
        weak,
        fit.covariance if fit.overlap and scene.dimension <= 3 else None,
        fit.inliers,
    )


def rivalry(count: int) -> list[Finding]:
    """Return the finding that goes with this many alternatives, if there are any."""
    others = f"{count} other poses fit" if count > 1 else "another pose fits"
    return [Finding(Doubt.RIVALS, f"{others} about as well, as on a symmetric or repetitive shape")] * bool(
        count
    )


def _no_pose(scene: Scene, others: Ranked) -> Outcome:
    findings = [_usurped(scene, other) for other in others]
    return Outcome(
        Solution(scene.problem.start, [], False),
        tuple(findings or [Finding(Doubt.NO_EVIDENCE, "no pose lays the source on the target")]),
        0.0,
        alternatives=tuple(Linear(other.pose) for other in others if not scene.mirrored(other.pose)),
    )


def _usurped(scene: Scene, better: Hypothesis) -> Finding:
    return Finding(
        Doubt.CONTRADICTED,
        "a mirror image of the source would fit: an axis may be flipped; undo that, or allow mirrors"
        if scene.mirrored(better.pose)
        else "a pose far from the guess fits clearly better: it is the first of the alternatives",
    )


def _refutations(scene: Scene, best: Hypothesis, sliding: bool) -> Iterator[Finding]:
    assert best.fit is not None
    if not best.fit.overlap:
        yield Finding(Doubt.NO_EVIDENCE, "no part of the source lies on the target")
    elif best.odds < CLEAR and best.evidence is not None and _in_a_volume(scene):
        yield Finding(Doubt.NO_EVIDENCE, "one cloud fills a volume, in which any surface lies on points")
    elif best.odds > _LIKELY or _whole(scene, best):
        return
    elif scene.kind in (Kind.MARKS, Kind.ABSTRACT):
        yield Finding(Doubt.NO_EVIDENCE, "no more points coincide than would by chance")
    elif scene.kind in (Kind.FILLED, Kind.LATTICE):
        reason = "the points fill space with no shape to go by, and no more coincide than would by chance"
        yield Finding(Doubt.NO_EVIDENCE, reason)
    elif min(sizes := [*map(len, scene.at(best.scale).views(COARSE))]) < FEW < max(sizes) / FEW:
        yield Finding(
            Doubt.NO_EVIDENCE, "one cloud is a speck beside the other: crop the larger, or give init"
        )
    elif not (sliding and best.evidence is not None and (best.evidence[[AGREEING, OVER]] > _SLIDING).all()):
        reason = "the clouds agree no better than unrelated ones: they overlap too little, or differ in shape"
        yield Finding(Doubt.NO_EVIDENCE, reason)


def _whole(scene: Scene, best: Hypothesis) -> bool:
    """A solid shape that lies wholly on another is related to it, if less closely than their noise allows."""
    if best.evidence is None or best.exact or scene.kind not in (Kind.SURFACES, Kind.PART_OF_SCENE):
        return False
    return bool((best.evidence[[COVERED, OVER, FIRMNESS]] > _WHOLLY).all()) and not _in_a_volume(scene)


def _in_a_volume(scene: Scene) -> bool:
    source, target = scene.clouds.views(COARSE)
    return (
        scene.dimension == 3
        and source.filled != target.filled
        and abs(source.mean_flatness - target.mean_flatness) > _UNLIKE
    )


def _weak_directions(best: Hypothesis) -> tuple[str, ...]:
    fit = best.fit
    assert fit is not None
    if fit.null_space and fit.null_space.free.size:
        return fit.null_space.in_words()
    if best.exact or best.odds < _LIKELY or fit.pose.dimension != 3:
        return ()
    turns, change = fit.covariance()[3:, 3:], fit.state and fit.state.change
    distorted = bool(change and change.distorted)
    if change and distorted and np.trace(doubt := change.doubt[3:6, 3:6]) < _LOOSE_TURN**2:
        turns = turns - doubt  # a distortion's worst region lies anywhere, and says nothing of the shape
    variances, axes = np.linalg.eigh(turns)
    loose = _LOOSE_TURN * (1 if fit.overlap > _WHOLE and not (distorted and _only_a_part(best)) else _STRIP)
    if variances[-1] <= max(loose**2, _UNEVEN**2 * variances[0]):
        return ()
    return (
        f"a turn about {direction(axes[:, -1])}, by about ±{2 * math.degrees(variances[-1] ** 0.5):.2g}°",
    )


def _only_a_part(best: Hypothesis) -> bool:
    """Say whether the fitted cloud leaves much of the other uncovered."""
    return best.evidence is not None and bool(best.evidence[OTHER_OVER] < math.log(_WHOLE / (1 - _WHOLE)))


def _shortfall(scene: Scene, best: Hypothesis) -> list[Finding]:
    """A named method's pose is reported as it is, while its evidence is that of the best fit near it."""
    assert best.fit is not None
    gap = scene.distances(best.pose[None], best.fit.pose.matrix[None])[0, 0] / (best.scale * scene.radius)
    if gap < _SHORT or best.odds < _LIKELY:
        return []
    reason = (
        f"the method stopped short: a pose {gap:.0%} of the radius away fits better, and the default finds it"
    )
    return [Finding(Doubt.CONTRADICTED if gap > _ASTRAY else Doubt.WEAK_EVIDENCE, reason)]
