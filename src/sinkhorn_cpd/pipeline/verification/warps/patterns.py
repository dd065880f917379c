"""Follow the pattern of the samples down to their spacing, however many points there are."""

from dataclasses import replace

from ....geometry.cells import Cells
from ....geometry.pyramid import Pyramid
from ....matching.pattern import Flow, Pattern
from ....recipes.base import Problem
from ....schedules import Annealed
from ....transforms import Transform
from ...warp import CURVE, WarpHypothesis, probes

ALIKE = 0.55  # the correlation of two patterns above which they are the same samples, with noise
_PROMISING, _CERTAIN = 0.4, 0.9  # those above which to begin, and to keep a stage whatever follows
_RELIEF_MARKS = 600
_MARKS = 4000  # source points at which the patterns are compared
_FIRST, _LAST = 0.02, 0.0015  # σ in radii, if the spacing is finer
# Along a curve, a warp first slides from this many times the first σ, trusting the data this much more.
_SLIDE, _TRUST, _SLIDE_STEPS = 6, 6, 30
_THIN = 0.5  # a source that lacks fewer dimensions than this shows no relief
_LARGE = 30_000
_STAGE = 0.45
_CELL = 0.25  # in σ. Wider cells would add a pattern of their own.
_CROWDED = (
    100  # with fewer points than this in a cell as wide as σ, summing them is quicker than merging them
)


def finest_sigma(problem: Problem, scale: float) -> float:
    spacing = max(problem.target.pyramid.dense_spacing, scale * problem.source.pyramid.dense_spacing)
    return max(0.7 * spacing, _LAST * problem.target.radius)


def pattern_correlation(
    problem: Problem, transform: Transform, scale: float, sigma: float | None = None
) -> float:
    """Return the correlation of the variations in the two clouds' densities, by default of the finest."""
    source, sigma = problem.source.pyramid, sigma or finest_sigma(problem, scale)
    marks, target = probes(source).points, _level(problem.target.pyramid, sigma)
    own = Pattern.of(_level(source, sigma / scale), marks, sigma / scale, problem.backend)
    return own.correlation(Pattern.of(target, transform.apply(marks), sigma, problem.backend))


def relief(problem: Problem, transform: Transform, scale: float, sigma: float) -> float:
    """Return how far the target is thin where the source is: 1 if as thin, and 0 if it fills the space."""
    source, target = problem.source.pyramid.at(sigma / scale), problem.target.pyramid.at(sigma)
    moved = Cells(transform.apply(source.points), source.weights, sigma, ordered=True)
    marks = moved.points[:: len(moved) // _RELIEF_MARKS + 1]
    own, other = (Pattern.of(cloud, marks, sigma, problem.backend) for cloud in (moved, target))
    if not other.present.any() or (thin := own.thinness(other.present)) < _THIN:
        return 1.0
    return other.thinness(other.present) / thin


def follow_pattern(warp: WarpHypothesis) -> WarpHypothesis:
    """Refine a warp for as long as the patterns agree. It is `alike` if they do down to the finest."""
    problem, scale, backend = warp.problem, warp.scale, warp.problem.backend
    source, last, kept = problem.source.pyramid, finest_sigma(problem, scale), warp
    marks, sigma, level = probes(source, _MARKS), max(_FIRST * problem.target.radius, 1.5 * last), None
    if source.spread < CURVE:
        warp = _slid(warp, sigma)
    hopeful = pattern_correlation(problem, warp.pose.transform, scale, sigma) > _PROMISING
    while hopeful:
        # A warp changes a pattern too, so the source is moved first: again, unless it is large.
        if level is not (level := _level(source, sigma / scale)) or len(level) < _LARGE:
            move = warp.pose.transform.apply
            moved, at = Cells(move(level.points), level.weights, sigma, True), move(marks.points)
        share = min(len(marks) / source.count_at(sigma / scale), 1)
        flow = Flow(Pattern.of(moved, at, sigma, backend), share)
        schedule = Annealed(sigma, 1, 4, stretch=1, tolerance=0.03)
        warp = warp.after(flow, schedule, sigma, source=marks, target=_level(problem.target.pyramid, sigma))
        hopeful = flow.correlation > ALIKE
        if hopeful and (sigma <= last or flow.correlation > _CERTAIN):
            kept = replace(warp, patterned=True)
        if sigma <= last:
            break
        sigma = last if _STAGE * sigma < 1.3 * last else _STAGE * sigma
    return replace(kept, alike=hopeful)


def _slid(warp: WarpHypothesis, last: float) -> WarpHypothesis:
    """Along a curve, the same samples keep their order. Let their mass outweigh the prior and place them."""
    evidence = replace(warp.model.evidence, smoothness=warp.model.evidence.smoothness / _TRUST)
    model = replace(warp.model, evidence=evidence, momentum=0.85)
    schedule = Annealed(last, _SLIDE ** (-1 / _SLIDE_STEPS), _SLIDE_STEPS, cell=0.7, stretch=1)
    return warp.after(replace(warp.matcher(), present=0.99), schedule, _SLIDE * last, model=model)


def _level(cloud: Pyramid, sigma: float) -> Cells:
    cell = _CELL * sigma / (8 if cloud.spread < CURVE else 1)
    return cloud.at(cell if len(cloud) > _CROWDED * cloud.count_at(sigma) else 0.0)
