"""Fit the table behind `result.confidence`, and report each kind of scene with that kind left out of the fit.

The default runs on simulated problems, and the evidence for every pose that it weighs is recorded with
whether that pose was right. Which poses it weighs depends on the present table, so after a large change, run
this twice. It needs Open3D and torch.
"""

import argparse
import json
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import simulated
import torch
from common import table
from scipy.optimize import minimize

from sinkhorn_cpd.bench.bunny import bunny_cases
from sinkhorn_cpd.bench.cases import Case
from sinkhorn_cpd.bench.modelnet import modelnet_cases
from sinkhorn_cpd.bench.scans import scan_cases
from sinkhorn_cpd.kernels.pool import thread_limit
from sinkhorn_cpd.pipeline.hypothesis import Hypothesis, Ranked, poses_of
from sinkhorn_cpd.pipeline.refinement.finalists import finalist
from sinkhorn_cpd.pipeline.resolution import COARSE
from sinkhorn_cpd.pipeline.run import run
from sinkhorn_cpd.pipeline.scene import Scene
from sinkhorn_cpd.pipeline.stages import Plan
from sinkhorn_cpd.pipeline.verification import calibrated, coarse, duels, fine, screening
from sinkhorn_cpd.pipeline.verification.ranking import BACKGROUND, CLEAR, GOOD, merged
from sinkhorn_cpd.problem import set_up
from sinkhorn_cpd.transforms import Linear

# Kinds that share a generator of worlds are left out together.
GROUPS = {
    "rooms by depth camera": ("depth-frames", "fragments"),
    "scanner stations": ("stations",),
    "spinning lidar": ("lidar-streets", "lidar-indoors"),
    "2-D laser": ("laser-steps", "laser-maps"),
    "2-D outlines": ("outlines",),
    "objects": ("object-views", "noisy-shapes", "probes"),
    "objects in clutter": ("cluttered",),
    "machined parts": ("machined-parts",),
    "terrain": ("surveys", "rasters"),
    "real rooms": ("3DMatch", "3DLoMatch"),
    "real objects": ("Stanford", "bunny", "CAD"),
}
FINALISTS, HIDDEN, MEMBERS, STEPS = 8, 6, 3, 400
JITTER, DECAY = 0.2, 2e-4  # noise on the inputs, in standard deviations, and the penalty on the weights
EFFORTS = 3, 3, None  # the last rounds are costly, so most problems go without them
EXPLORED = 3  # poses refined only to be recorded
WHOLE, PERFECT = list(fine.EVIDENCE).index("fitted cloud: agreeing, of all"), 3.5  # the logit of 97 %
UNSURE = 2.0  # a pose between one and so many tolerances off teaches nothing


class Records(NamedTuple):
    """Coarse rows (N, F) of single poses, and the finalists (M, FINALISTS, F) after each round.

    Labels are 1 for right, 0 for wrong and NaN for unknown or absent. `others` are the odds of the best poses
    that are no finalists, and `last` marks each problem's last round.
    """

    coarse: np.ndarray
    coarse_labels: np.ndarray
    coarse_weights: np.ndarray
    fine: np.ndarray
    leads: np.ndarray
    labels: np.ndarray
    others: np.ndarray
    weights: np.ndarray
    last: np.ndarray


def record(pair: simulated.Pair, effort: int | None) -> Records | None:
    """Run the default on one problem, for at most `effort` rounds."""
    rows, labels, rounds = [], [], []

    def error(scene: Scene, hypothesis: Hypothesis) -> float:
        """An open motion that the fit has noticed is in the verdict already, and need not be learnt."""
        space = hypothesis.fit and hypothesis.fit.null_space
        if pair.open:
            return np.nan if space and space.free.size else np.inf
        return pair.error(scene.problem.in_input_frames(Linear(hypothesis.pose)).matrix)

    def label(error: float) -> float:
        return 1.0 if error <= 1 else 0.0 if error >= UNSURE else np.nan

    def recording(plan: Plan) -> Plan:
        def shortlist(scene: Scene, ranked: Ranked) -> Ranked:
            if scene.dimension != dimension:
                return plan.shortlist(scene, ranked)
            for new in (h for h in ranked if not h.fit and h not in seen and not pair.open):
                seen.add(new)
                cell = scene.at(new.scale).size(COARSE) * scene.problem.target.unit
                rows.append(new.evidence)
                labels.append(label(error(scene, new) / max(cell / pair.tolerance, 1)))
            ranked = plan.shortlist(scene, ranked)
            if not rounds:  # the poses that lose early are the ones that the model would otherwise never see
                spare = [h for h in ranked if not h.fit and not scene.mirrored(h.pose)][:EXPLORED]
                ranked = merged(
                    scene, tuple(h for h in ranked if h not in spare), [finalist(scene, h) for h in spare]
                )
            field = [h for h in ranked if h.fit and not h.exact]
            if field:
                inside = scene.plausible(poses_of(field)) & ~scene.mirrored(poses_of(field))
                marked = [(h, label(error(scene, h))) for h, one in zip(field, inside, strict=True) if one]
                right = [entry for entry in marked if entry[1] == 1]  # one stands for its symmetric images
                if marked := [entry for entry in marked if entry not in right[1:]][:FINALISTS]:
                    others = sorted(
                        h.odds if h.fit else h.coarse_odds
                        for h in ranked
                        if not h.fit or scene.mirrored(h.pose)
                    )
                    rounds.append(
                        (*padded(scene, *zip(*marked, strict=True)), np.r_[[-99.0] * 4, others][-4:])
                    )
            return ranked

        return (
            replace(plan, rounds=plan.rounds[:effort], shortlist=shortlist, refiners=())
            if plan.verify is screening.verify_surfaces
            else plan
        )

    problem = set_up(pair.source, pair.target, init=pair.init)
    dimension, seen = problem.source.dimension, set()
    run(Scene(problem), recording)
    if not (rows and rounds):
        return None
    # A scan that lies wholly on another object, within its noise, cannot be told from one of that object.
    teaches = pair.truth is not None or np.nanmax(rounds[-1][0][:, WHOLE]) < PERFECT
    return Records(
        np.array(rows),
        np.array(labels),
        np.full(len(rows), len(rows) ** -0.5),
        *map(np.array, zip(*rounds, strict=True)),
        np.full(len(rounds), teaches / len(rounds)),
        np.arange(len(rounds)) == len(rounds) - 1,
    )


def padded(scene: Scene, field: tuple[Hypothesis, ...], labels: tuple[float, ...]) -> tuple[np.ndarray, ...]:
    count, rows = len(field), np.full((FINALISTS, len(fine.EVIDENCE)), np.nan)
    leads = np.zeros((FINALISTS, FINALISTS, len(duels.LEADS) - 1))
    rows[:count] = [h.evidence for h in field]
    for first, second in zip(*np.triu_indices(count, 1), strict=True):
        leads[first, second] = duels.leads(scene, field[first], field[second])
    return rows, leads - leads.transpose(1, 0, 2), np.r_[labels, [np.nan] * (FINALISTS - count)]


def joined(parts: list[Records]) -> Records:
    return Records(*map(np.concatenate, zip(*parts, strict=True)))


def problems(kind: str, count: int, seed: int, data: Path | None) -> Iterator[simulated.Pair]:
    if kind in simulated.KINDS:
        for number in range(1000 * seed, 1000 * seed + count):
            pair = simulated.pair(kind, number)
            yield simulated.worn(pair, np.random.default_rng(number)) if number % 5 < 3 else pair
    elif data:
        cases, share = research_cases(kind, data, seed)
        for row in np.random.default_rng(seed).permutation(len(cases))[:count]:
            trial = cases[row].load()
            radius = np.sqrt(trial.source.var(axis=0).sum())
            yield simulated.Pair(trial.source, trial.target, trial.truth, share * radius)


def research_cases(kind: str, data: Path, seed: int) -> tuple[list[Case], float]:
    """Return a standard set's cases, and the share of the radius within which a pose is right."""
    scans = partial(scan_cases, seed=seed)
    if kind == "Stanford":
        return [
            case for name in ("stanford-bunny", "stanford-dragon-stand") for case in scans(data / name)
        ], 0.06
    if kind == "bunny":
        return bunny_cases(data / "paper-bunny", random_orientation=True, seed=seed), 0.06
    if kind == "CAD":
        return modelnet_cases(data / "cad-shapes", trials=5, seed=seed), 0.02
    return scans(data / "3dmatch", benchmark=kind), 0.2


class Learner:
    """An ensemble of small networks whose weights keep the signs that the evidence prescribes."""

    def __init__(self, rows: np.ndarray, signs: dict[str, int]) -> None:
        self.mean, self.deviation = np.nanmean(rows, axis=0), np.nanstd(rows, axis=0) + 1e-3
        self.signs = torch.tensor(list(signs.values()), dtype=torch.float32)[:, None]
        shapes = (MEMBERS, len(signs), HIDDEN + 1), (MEMBERS, 1, HIDDEN + 1), (MEMBERS, HIDDEN, 1)
        self.parameters = [(0.3 * torch.randn(shape)).requires_grad_() for shape in shapes]

    def scaled(self, rows: np.ndarray) -> torch.Tensor:
        scaled = np.nan_to_num((rows - self.mean) / self.deviation).clip(-calibrated.CLIP, calibrated.CLIP)
        return torch.tensor(scaled, dtype=torch.float32).reshape(-1, len(self.signs))

    def weights(self) -> tuple[torch.Tensor, ...]:
        first, bias, second = self.parameters
        return torch.where(self.signs == 0, first, self.signs * first.abs()), bias, second.abs()

    def __call__(self, scaled: torch.Tensor) -> torch.Tensor:
        """Return (MEMBERS, N) log odds for jittered inputs."""
        first, bias, second = self.weights()
        layer = (scaled + JITTER * torch.randn_like(scaled)) @ first + bias
        return (layer[..., 1:].tanh() @ second)[..., 0] + layer[..., 0]

    def train(self, loss: Callable[[], torch.Tensor], *others: torch.Tensor) -> calibrated.Network:
        optimiser = torch.optim.Adam([*self.parameters, *others], 0.04)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS)
        for _ in range(STEPS):
            optimiser.zero_grad()
            (loss() + DECAY * sum(part.square().sum() for part in self.parameters[::2]) / MEMBERS).backward()
            optimiser.step()
            schedule.step()
        first, bias, second = (part.detach().double().numpy() for part in self.weights())
        hidden = np.hstack(first[..., 1:]), bias[..., 1:].ravel(), second.ravel() / MEMBERS
        return calibrated.Network(
            self.mean, self.deviation, *hidden, first[..., 0].mean(0), bias[..., 0].mean()
        )


def cross_entropy(log_against: torch.Tensor, labels: np.ndarray, weights: np.ndarray) -> torch.Tensor:
    weights = torch.tensor(weights * np.isfinite(labels), dtype=torch.float32)
    signs = torch.tensor(2 * np.nan_to_num(labels) - 1, dtype=torch.float32)
    return (torch.nn.functional.softplus(signs * log_against) * weights).sum() / weights.sum() / MEMBERS


def against(
    odds: torch.Tensor, duel: torch.Tensor, records: Records, winner: Any = (1.0, 0.0)
) -> torch.Tensor:
    """Return the log odds against each finalist, as in `ranking`. `duel` ends in the background's weights."""
    absent = np.isnan(records.fine[..., 0])
    leads = torch.tensor(records.leads, dtype=duel.dtype) @ duel[1:-2]
    leads = leads + duel[0] * (odds[..., None] - odds[..., None, :])
    leads = leads.masked_fill(torch.tensor(absent[:, None] | np.eye(FINALISTS, dtype=bool)), 50.0)
    others = torch.tensor(records.others, dtype=odds.dtype).expand(*odds.shape[:-1], -1)
    pool = torch.cat([odds.masked_fill(torch.tensor(absent), -99.0), others], -1)[..., None, :].detach()
    level = torch.where(pool < odds[..., None] - CLEAR, pool, -99.0).amax(-1)
    level = torch.where(level > -99, level, BACKGROUND[1]).clip(*BACKGROUND[::2])
    second = pool.masked_fill(torch.eye(FINALISTS, pool.shape[-1], dtype=torch.bool), -99.0).amax(-1)
    second = torch.minimum(second, odds.detach()).relu() * torch.tensor(records.fine[..., fine.MESH] == 0)
    standing = winner[0] * (odds + duel[-2] * (BACKGROUND[1] - level) - duel[-1] * second) + winner[1]
    return (-torch.cat([standing[..., None], leads], -1)).logsumexp(-1)


def fit_coarse(records: Records) -> calibrated.Network:
    learner = Learner(records.coarse, coarse.EVIDENCE)
    rows = learner.scaled(records.coarse)
    return learner.train(lambda: cross_entropy(-learner(rows), records.coarse_labels, records.coarse_weights))


def fit_fine(records: Records) -> tuple[calibrated.Network, np.ndarray, np.ndarray]:
    learner = Learner(records.fine.reshape(-1, len(fine.EVIDENCE)), fine.EVIDENCE)
    present = torch.tensor(np.isfinite(records.fine[..., 0]))
    rows, duel = (
        learner.scaled(records.fine[present]),
        torch.full((len(duels.LEADS) + 2,), 0.5, requires_grad=True),
    )
    weights = records.weights[:, None] / np.sqrt(present.sum(1, keepdim=True).numpy())

    def loss() -> torch.Tensor:
        odds = torch.zeros(MEMBERS, *present.shape).masked_scatter(present, learner(rows))
        return cross_entropy(against(odds, duel.abs(), records), records.labels, weights)

    network, duel = learner.train(loss, duel), duel.detach().abs().double().numpy()

    def log_loss(winner: np.ndarray) -> float:
        chance, right, weights = winners(records, network, duel, winner)
        return -np.log(np.where(right, chance, 1 - chance) + 1e-9)[weights > 0].mean()

    return network, duel, minimize(log_loss, [1.0, 0.0], method="Powell", tol=1e-3).x


def winners(
    records: Records, network: calibrated.Network, duel: np.ndarray, winner: np.ndarray
) -> np.ndarray:
    """Return the confidence, the label and the weight of the best finalist of each problem's last round."""
    last = Records(*records[:3], *(column[records.last] for column in records[3:]))
    odds = torch.tensor(np.nan_to_num(network(last.fine), nan=-99))
    chances = torch.sigmoid(-against(odds, torch.tensor(duel), last, winner)).numpy()
    right = np.take_along_axis(last.labels, chances.argmax(1)[:, None], 1)[:, 0]
    return np.array([chances.max(1), right, last.weights])[:, np.isfinite(right)]


def report(records: Records, *model: Any) -> list:
    chance, right, _ = winners(records, *model)
    sure, brier = chance >= GOOD, np.mean((chance - right) ** 2)
    counts = f"{right[sure].sum():.0f} of {sure.sum()}"
    return [len(right), 100 * chance.mean(), 100 * right.mean(), counts, 100 * sure[right > 0].mean(), brier]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the research data, whose standard sets then count too")
    parser.add_argument("--count", type=int, default=200, help="problems of each kind")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1], help="each gives that many")
    parser.add_argument(
        "--records", type=Path, required=True, help="a folder; what it holds is not run again"
    )
    parser.add_argument("--no-report", action="store_true")
    given = parser.parse_args()
    given.records.mkdir(parents=True, exist_ok=True)
    groups: dict[str, list[Records]] = {}
    for name, kind, seed in ((n, k, s) for n, kinds in GROUPS.items() for k in kinds for s in given.seeds):
        if not (path := given.records / f"{kind}-{seed}.npz").exists():
            efforts = cycle([None] if kind == "3DLoMatch" else EFFORTS)
            pairs = problems(kind, given.count, seed, given.data)
            if not (parts := list(filter(None, map(record, pairs, efforts)))):
                continue
            np.savez(path, **joined(parts)._asdict())
        groups.setdefault(name, []).append(Records(**np.load(path)))
    torch.manual_seed(0)
    every = joined([part for parts in groups.values() for part in parts])
    networks, (network, duel, winner) = {"coarse": fit_coarse(every)}, fit_fine(every)
    numbers = {
        name: {part: np.round(values, 4).tolist() for part, values in one._asdict().items()}
        for name, one in (networks | {"fine": network}).items()
    }
    calibrated.TABLE.write_text(
        json.dumps(
            numbers
            | {
                "duel": duel[:-2].round(4).tolist(),
                "background": duel[-2:].round(4).tolist(),
                "winner": winner.round(4).tolist(),
            }
        )
        + "\n"
    )
    if not given.no_report:
        rest = {
            name: joined([p for other, parts in groups.items() if other != name for p in parts])
            for name in groups
        }
        header = (
            "Kind",
            "Problems",
            "Mean confidence, %",
            "Right, %",
            "Right at 90 % or more",
            "Of the right, %",
            "Brier",
        )
        table(
            "Each kind, left out of the fit",
            header,
            ([n, *report(joined(groups[n]), *fit_fine(rest[n]))] for n in groups),
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with thread_limit(1):
        main()
