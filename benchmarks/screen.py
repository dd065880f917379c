"""Compare the quick verdict on a named method's pose with the full one, on simulated pairs. Needs Open3D.

The poses are what ICP finds from the truth, from no motion, from half turns and from random starts.
"""

import argparse
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import simulated
from common import table

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.cases import random_motion
from sinkhorn_cpd.pipeline.door import judge_in_full
from sinkhorn_cpd.pipeline.screen import applies, screened
from sinkhorn_cpd.problem import set_up
from sinkhorn_cpd.recipes.base import Problem


def posed(pair: simulated.Pair, rng: np.random.Generator) -> Iterator[Problem]:
    """Yield the problem with each pose as the given one."""
    base = set_up(pair.source, pair.target)
    if base.source.dimension != 3 or not applies(base):
        return
    starts = [base.given, base.start]
    if pair.truth is not None:
        truth = set_up(base.source, base.target, init=pair.truth).given
        axis = np.linalg.eigh(np.cov(base.source.pyramid.sample.T))[1][:, rng.integers(3)]
        half_turn = sc.Linear.from_parts(2 * np.outer(axis, axis) - np.eye(3), np.zeros(3))
        starts = [base.given, truth, truth @ half_turn, truth @ random_motion(rng, 0.1, 25)]
        yield replace(base, given=truth @ random_motion(rng, 0.01, 1), guessed=True)
    for start in starts:
        near = replace(base, given=start, guessed=True)
        yield replace(near, given=sc.PlaneICP(iterations=30).polish(near, start, 0.1).pose)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--seeds", type=int, nargs=2, default=[50, 70], help="the first, and one past the last"
    )
    seeds = range(*parser.parse_args().seeds)
    warnings.simplefilter("ignore")
    rows = []
    for kind in simulated.KINDS:
        counts: Counter[str] = Counter()
        for seed in seeds:
            pair = simulated.pair(kind, seed)
            for problem in posed(pair, np.random.default_rng(seed)):
                counts["poses"] += 1
                if screened(problem):
                    wrong = pair.open or pair.error(problem.in_input_frames(problem.given).matrix) > 1
                    doubted = judge_in_full(problem).verdict != "good"
                    counts.update(quick=1, doubted=doubted, wrong=wrong, both=wrong and doubted)
        rows.append(
            [kind, *(str(int(counts[name])) for name in ("poses", "quick", "doubted", "wrong", "both"))]
        )
    table("Quick verdicts", ["Kind", "Poses", "Good at once", "Doubted in full", "Wrong", "Both"], rows)
