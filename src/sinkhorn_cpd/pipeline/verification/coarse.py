"""The evidence for a pose on coarse cells."""

import math

import numpy as np

from ...cloud import Array
from ..hypotheses.features import agreeing_matches
from ..resolution import COARSE, SHARE, Resolutions
from ..scene import Scene
from .free_space import violations
from .surfaces import tally

# The columns of the evidence: +1 if more of it can only speak for a pose, -1 against, and 0 for context.
EVIDENCE = {
    "tight cells": 1,
    "tight share": 1,
    "rough share": -1,
    "firmness": 1,
    "firmness share": 1,
    "smaller covered": 1,
    "larger covered": 1,
    "passing over, milder side": -1,
    "passing over, smaller cloud": -1,
    "seen through": -1,
    "seen through, kindest": -1,
    "descriptor matches": 1,
    "flatness": 0,
    "cells": 0,
    "size ratio": 0,
    "relief gain": 0,
    "3-D": 0,
    "guessed": 0,
    "distance from the guess": -1,
}
_PASSING = 8.0  # in cells: how far above another surface one still counts as passing over it


def coarse_evidence(scene: Scene, clouds: Resolutions, poses: Array) -> Array:
    """Return (P, F) `EVIDENCE` for poses. It is free of units, and the same if the clouds change places."""
    (small, large), (forth, back) = clouds.views(COARSE), (poses, np.linalg.inv(poses))
    if small.weights.sum() > large.weights.sum():
        small, large, forth, back = large, small, back, forth
    own, other = tally(small, large, forth, reach=_PASSING), tally(large, small, back, reach=_PASSING)
    mass, other_mass, per = small.weights.sum(), large.weights.sum(), 1 / SHARE[scene.dimension]
    touching, tight = (own.touching + other.touching) / 2 + 1, (own.tight + other.tight) / 2
    firmness = (own.firmness + other.firmness) / 2
    seen_through = np.log(
        (violations(small, large, forth, other.distances) + violations(large, small, back, own.distances))
        / touching
        + 0.01
    )
    guessed = scene.problem.guessed
    columns = (
        np.log(per * tight + 1),
        _logit(tight / touching),
        _logit((own.rough + other.rough) / 2 / touching),
        np.log(per * firmness + 0.5),
        np.log(firmness / touching + 0.002),
        _logit(own.touching / mass),
        _logit(other.touching / other_mass),
        # The far side of a solid passes over a scan of its near side, so the milder side counts.
        np.log(np.minimum(own.clashing, other.clashing) / touching + 0.01),
        np.log(own.clashing / touching + 0.01),
        *seen_through,
        np.log([agreeing_matches(scene, pose) + 2 for pose in poses]),
        math.log(1.05 - clouds.flatness(COARSE)),
        math.log(per * mass),
        math.log(other_mass / mass),
        math.log(clouds.gain),
        scene.dimension - 2,
        guessed,
        np.log(1 + 10 * scene.displacement(poses).clip(max=1)) if guessed else 0,
    )
    evidence = np.empty((len(poses), len(columns)))
    for k, column in enumerate(columns):
        evidence[:, k] = column
    return evidence


def _logit(share: Array) -> Array:
    share = np.clip(share, 0, 1)
    return np.log((share + 0.01) / (1.01 - share))
