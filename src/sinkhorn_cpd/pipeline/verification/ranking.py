"""Order hypotheses, and weigh the best against its rivals."""

import math
from collections.abc import Sequence

import numpy as np

from ...cloud import Array
from ...transforms import Linear
from ..hypothesis import Hypothesis, Ranked, poses_of
from ..resolution import COARSE
from ..scene import Kind, Scene
from .calibrated import calibration
from .duels import duel
from .fine import MESH

GOOD = 0.9  # the confidence that "good" needs
CLEAR = math.log(GOOD / (1 - GOOD))  # poses that lose a duel by less are tied
BACKGROUND = -8.0, -4.0, 0.0  # the least, usual and greatest log odds of the best of the beaten poses
_SURE = 0.995  # the confidence that ends the search
_MOST = 30  # hypotheses kept
_RETRY = (
    1.5  # in log odds: a pose this much better on coarse cells is refined, though a finalist lies near it
)
_APART = 0.1  # in radii: poses this far apart are distinct, however large the cells


def merged(scene: Scene, ranked: Ranked, found: Sequence[Hypothesis] = ()) -> Ranked:
    """Return the distinct hypotheses: finalists first, and among them those that may be the result."""
    pool = sorted([*ranked, *found], key=lambda h: (h.fit is None, -h.odds))
    if scene.problem.landmarks is not None and pool:
        pool = _near_the_landmarks(scene, pool)
    if len(pool) < 2:
        return tuple(pool)
    poses = poses_of(pool)
    kept = scene.distinct(poses, apart(scene, pool[0]), _MOST)
    finalists = [row for row in kept if pool[row].fit]
    same = scene.distances(poses, poses[finalists]) < apart(scene, pool[0])
    for column in range(len(finalists)):
        bar = max(pool[row].coarse_odds for row in np.flatnonzero(same[:, column]) if pool[row].fit) + _RETRY
        kept += [int(row) for row in np.flatnonzero(same[:, column]) if pool[row].coarse_odds > bar][:1]
    first = _finalists_in_order(scene, [pool[row] for row in finalists])
    others = [pool[row] for row in kept if row not in finalists]
    return (*first, *others)


def apart(scene: Scene, best: Hypothesis) -> float:
    """Return the distance beyond which two poses are rivals, and not one."""
    distance = _APART * scene.radius * best.scale
    return (
        distance
        if scene.kind in (Kind.MARKS, Kind.ABSTRACT)
        else min(scene.at(best.scale).size(COARSE), distance)
    )


def rivals(scene: Scene, ranked: Ranked) -> list[tuple[Hypothesis, float]]:
    """Return the finalists that could be the result as well as the first, and its lead in log odds."""
    best, finalists = ranked[0], [h for h in ranked[1:] if h.fit]
    if not finalists:
        return []
    poses = poses_of(finalists)
    alike = scene.plausible(poses) & (scene.mirrored(poses) == scene.mirrored(best.pose))
    return [(h, duel(scene, best, h)) for h, one in zip(finalists, alike, strict=True) if one]


def usurper(scene: Scene, ranked: Ranked) -> Hypothesis | None:
    """Return a finalist that may not be the result, though it is clearly right where the first is not."""
    peers = [ranked[0], *(rival for rival, _ in rivals(scene, ranked))]
    outside = (h for h in ranked if h.fit and h not in peers and h.odds > CLEAR)
    return next((h for h in outside if all(duel(scene, h, peer) > CLEAR for peer in peers)), None)


def standing(scene: Scene, ranked: Ranked) -> float:
    """Return the first's log odds, given how well the other poses fit.

    Those show what chance gives on these very clouds. Rough or changed scenes lower all odds alike.
    """
    best = ranked[0]
    if best.evidence is None or best.exact or best.appearance:
        return best.odds
    others, table = [h.odds if h.fit else h.coarse_odds for h in ranked[1:]], calibration()
    level = np.clip(
        max((odds for odds in others if odds < best.odds - CLEAR), default=BACKGROUND[1]), *BACKGROUND[::2]
    )
    # A machined part has near-symmetric poses as a rule, but a scene in which a second pose fits is suspect.
    second = 0.0 if best.evidence[MESH] else max(min(max(others, default=0.0), best.odds), 0.0)
    odds = best.odds + table.background @ [BACKGROUND[1] - level, -second]
    return float(table.winner[0] * odds + table.winner[1])


def confidence(scene: Scene, ranked: Ranked) -> float:
    """Return the probability that the first is right, and not a rival or none of them."""
    return _probability([standing(scene, ranked), *(lead for _, lead in rivals(scene, ranked))])


def decided(scene: Scene, ranked: Ranked) -> bool:
    best = ranked[0] if ranked else None
    if best is None or best.fit is None or not scene.plausible(best.pose[None])[0]:
        return False
    return not best.fit.degenerate and confidence(scene, ranked) > _SURE and not usurper(scene, ranked)


def _probability(leads: Sequence[float]) -> float:
    return 1 / (1 + sum(math.exp(-max(lead, -50.0)) for lead in leads))


def _finalists_in_order(scene: Scene, finalists: list[Hypothesis]) -> list[Hypothesis]:
    if len(finalists) < 2:
        return finalists
    poses = poses_of(finalists)
    mirrored, plausible = scene.mirrored(poses), scene.plausible(poses)
    proper, mirrors, far = (
        _by_duels(scene, [h for h, chosen in zip(finalists, group, strict=True) if chosen])
        for group in (plausible & ~mirrored, plausible & mirrored, ~plausible)
    )
    if scene.problem.allow_mirror and proper and mirrors and duel(scene, mirrors[0], proper[0]) > CLEAR:
        return mirrors + proper + far
    return proper + mirrors + far


def _by_duels(scene: Scene, group: list[Hypothesis]) -> list[Hypothesis]:
    """Put the likeliest first or, of those that tie with it, the one that moves the source least."""
    if len(group) < 2:
        return group
    leads = np.zeros((len(group), len(group)))
    for row, column in zip(*np.triu_indices(len(group), 1), strict=True):
        leads[row, column] = duel(scene, group[row], group[column])
    leads -= leads.T
    chances = np.array([_probability([h.odds, *np.delete(leads[k], k)]) for k, h in enumerate(group)])
    behind = leads[chances.argmax()]
    keys = np.where(behind < CLEAR, _nearness(scene, poses_of(group)) - behind, np.log(chances) - 10)
    return [group[row] for row in np.argsort(-keys, kind="stable")]


def _nearness(scene: Scene, poses: Array) -> Array:
    """Return the log odds of poses on the grounds that clouds often come nearly aligned."""
    turns, shifts = scene.turns(poses), scene.displacement(poses)
    return 2 * CLEAR * np.exp(-((turns / 0.8) ** 2)) / (1 + shifts) + 1 - turns / np.pi


def _near_the_landmarks(scene: Scene, pool: list[Hypothesis]) -> list[Hypothesis]:
    """Keep the hypotheses that bring the landmarks about as close together as any does."""
    marks = scene.problem.landmarks
    assert marks is not None
    gaps = [
        np.median(np.linalg.norm(Linear(h.pose).apply(marks.source) - marks.target, axis=1)) for h in pool
    ]
    return [h for h, gap in zip(pool, gaps, strict=True) if gap <= 2 * min(gaps) + 2 * apart(scene, h)]
