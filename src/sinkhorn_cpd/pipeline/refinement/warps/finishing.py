"""Take the best few warps to the finest cells, and the best of them to its end."""

from dataclasses import replace

from ....matching.slack import Across
from ....schedules import Annealed, Estimated
from ...scene import Scene
from ...verification.warps.coincidence import MOSTLY, is_dense, snapped, tested
from ...verification.warps.patterns import ALIKE, follow_pattern, pattern_correlation
from ...verification.warps.ranking import finalists, in_detail, in_order, is_small, rivals
from ...warp import CELL, CURVE, HOLLOW, SURFACE_CELLS, Ranked, WarpHypothesis, WarpModel, flatness, has_mesh

# A surface with less flatness has walls closer than its cells, and no normals there. It ends on soft matches
# with this σ, in cells.
_FLAT, _INTRICATE = 0.72, 0.35
_FEW = 300  # so few points show no surface


def anneal_finalists(scene: Scene, ranked: Ranked) -> Ranked:
    """Rank the best few again on fine cells, and keep the winner and its rivals."""
    chosen, done = ranked[:1] if ranked[0].same_samples else finalists(ranked), []
    for warp in map(tested, chosen):
        if warp.same_samples:
            return (warp,)
        # Any warp can be bent through a few points, so their details tell nothing.
        done.append(warp if len(chosen) == 1 or is_small(scene.problem) else in_detail(scene, warp))
    best, *others = in_order(done)
    return best, *(other for other in others if rivals(other, best))


def fit_finely(scene: Scene, ranked: Ranked) -> Ranked:
    """End on the points, if they may be the source's own with noise, and otherwise on the surface."""
    return ranked if ranked[0].same_samples else (_finished(ranked[0]), *ranked[1:])


def _finished(warp: WarpHypothesis) -> WarpHypothesis:
    source, dense = warp.problem.source.pyramid, is_dense(warp)
    if has_mesh(warp.problem):
        return _on_the_shape(warp)
    if not dense and (found := snapped(warp, MOSTLY)):
        return found
    if warp.patterned:
        return warp
    alike = not dense and pattern_correlation(warp.problem, warp.pose.transform, warp.scale) > ALIKE
    if alike or len(source) < _FEW:
        schedule = Estimated(12, CELL, warp.finest, relaxation=1, cooling=1, tolerance=0.02)
        return replace(warp.after(replace(warp.matcher(), debiased=False), schedule, warp.sigma), alike=alike)
    warp = _on_the_shape(warp)
    if dense and (warp := follow_pattern(warp)).alike:
        return snapped(warp, MOSTLY) or warp
    return warp


def _on_the_shape(warp: WarpHypothesis) -> WarpHypothesis:
    source = warp.problem.source.pyramid
    if source.spread >= source.dimension - HOLLOW and not has_mesh(warp.problem):
        return warp
    if warp.start.assumed.cropped:
        warp = replace(warp, model=warp.model.for_parts)
        return along_normals(warp, warp.model.rough).on_nearest(SURFACE_CELLS, 3)
    if source.spread > CURVE and flatness(source) < _FLAT:
        return warp.annealed(_INTRICATE * warp.spacing)
    return along_normals(warp.annealed(0.5 * warp.spacing))


def along_normals(warp: WarpHypothesis, model: WarpModel | None = None) -> WarpHypothesis:
    """Take point-to-plane steps, in which the prior decides how the surface slides."""
    spacing = max(warp.spacing, warp.scale * warp.problem.source.pyramid.size_for(SURFACE_CELLS))
    matcher = Across(replace(warp.matcher(), present=0.0, outliers=max(warp.outliers, 0.1), debiased=True))
    schedule = Annealed(0.6 * spacing, 0.85, 9, cell=0, finest=spacing, stretch=1, tolerance=0.02)
    return warp.after(matcher, schedule, spacing, model=model)
