"""Check the CUDA back end against the CPU, and time it beside the paper's algorithm in dense float64 torch.

It makes its own data, prints Markdown tables, and exits with 1 if a check fails. With TRITON_INTERPRET=1 it
only rehearses on tiny clouds, and prints no times.
"""

import math
import statistics
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.bunny import bunny_trial
from sinkhorn_cpd.bench.modelnet import modelnet_trial
from sinkhorn_cpd.bench.shapes import made_up_shape
from sinkhorn_cpd.jobs import Failure, Workers, open_workers, run_on_device, workers_for
from sinkhorn_cpd.kernels.backend import backend_for
from sinkhorn_cpd.kernels.pool import cores, thread_limit
from sinkhorn_cpd.recipes import METHODS

Pair = tuple[np.ndarray, np.ndarray]

AGREEMENT = 1e-4  # between the points as two results move them, for a source in the unit ball
SOFT = ("sinkhorn-cpd", "cpd", "lsg-cpd", "filterreg", "rpot", "robot", "em-icp", "kc", "gmm")


def dense(pair: Pair, device: torch.device, iterations: int) -> sc.Linear:
    """The paper's algorithm with τ = 1 and 20 sweeps, on whole float64 matrices."""
    y, x = (torch.tensor(points, device=device) for points in pair)
    turn, shift = torch.eye(3).to(x), x.mean(0) - y.mean(0)
    variance, squares, last = torch.cdist(y, x).square().mean() / 3, torch.cdist(y + shift, x).square(), None
    for _ in range(iterations):
        plan = torch.exp(squares / (-2 * variance) - 1.5 * torch.log(2 * math.pi * variance))
        v = torch.ones_like(x[:, 0])
        for _ in range(20):
            u = (len(y) * (plan @ v).clamp(min=1e-12)).rsqrt()
            v = (len(x) * (u @ plan).clamp(min=1e-12)).rsqrt()
        plan *= torch.outer(u, v)
        rows, columns = plan.sum(1), plan.sum(0)
        mass = rows.sum()
        objective = float(rows @ u.log() + columns @ v.log() - mass)
        if last is not None and abs(objective - last) < 1e-5:
            break
        last, mean_y, mean_x = objective, rows @ y / mass, columns @ x / mass
        left, _, right = torch.linalg.svd((plan @ (x - mean_x)).T @ (y - mean_y))
        left[:, -1] *= torch.linalg.det(left @ right)
        turn = left @ right
        shift = mean_x - turn @ mean_y
        squares = torch.cdist(y @ turn.T + shift, x).square()
        variance = plan.ravel() @ squares.ravel() / (3 * mass)
    return sc.Linear.from_parts(turn.cpu().numpy(), shift.cpu().numpy())


def paper(pair: Pair, device: str | None, iterations: int) -> sc.Linear:
    return sc.Linear.from_parts(*sc.sinkhorn_cpd(*pair, max_iter=iterations, device=device)[:2])


def registered(pair: Pair, device: str, **options: Any) -> sc.Transform:
    return sc.register(*pair, device=device, **options).transform


def timed(call: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    """Return the median seconds and the result. Each call ends on the host, so the card has finished."""
    seconds = []
    for _ in range(repeats):
        started, result = time.perf_counter(), call()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds), result


class Report:
    """Makes the measurements. On the CPU, where the interpreter stands in for a card, it keeps them tiny."""

    def __init__(self, device: torch.device) -> None:
        self.real = device.type == "cuda"
        self.repeats, steps = (5, 50) if self.real else (1, 2)
        self.dense = partial(dense, device=device, iterations=steps)
        self.paper = partial(paper, iterations=steps)
        self.options = {} if self.real else {"iterations": steps}
        self.method = sc.SinkhornCPD(**self.options)
        self.calls = {"`sinkhorn_cpd`": self.paper, "`register`": partial(registered, method=self.method)}
        self.gaps: dict[str, float] = {}

    def pair(self, count: int, **disturbance: float) -> Pair:
        source = made_up_shape(count if self.real else 200)
        source /= np.linalg.norm(source, axis=1).max()
        return source, bunny_trial(source, np.random.default_rng(0), **disturbance).target

    def compare(self, name: str, points: np.ndarray, one: sc.Transform, other: sc.Transform) -> None:
        self.gaps[name] = max(float(abs(one(points) - other(points)).max()), self.gaps.get(name, 0.0))

    def check(self) -> None:
        """Compare the devices on everything that uses the card. This also compiles every kernel."""
        pair = self.pair(3000)
        tensors = tuple(torch.tensor(points, device="cuda") for points in pair) if self.real else pair
        found = self.paper(tensors, None if self.real else "cuda")
        if not abs(found.matrix - self.dense(pair).matrix).max() < 10 * AGREEMENT:
            raise RuntimeError("the card and the dense algorithm find different poses")
        settings: dict[str, dict[str, Any]] = {"auto": {}} if self.real else {}
        for name in SOFT:
            method = METHODS[name](**self.options)
            settings |= {f"{name}, {model}": {"method": method, "model": model} for model in method.models}
        for name, options in settings.items():
            self.compare(name, pair[0], *(registered(pair, where, **options) for where in ("cuda", "cpu")))

    def one_pair(self, pair: Pair, repeats: int) -> Iterator[tuple[str, float, float]]:
        """Yield each call's name, and its seconds on the card and on the CPU."""
        for name, call in self.calls.items():
            card, found = timed(partial(call, pair, "cuda"), repeats)
            host, expected = timed(partial(call, pair, "cpu"), repeats)
            self.compare(f"{name}, {len(pair[0]):,} points", pair[0], found, expected)
            yield name, card, host

    def batch(self, pairs: Sequence[Pair]) -> Iterator[tuple[str, float, float]]:
        """Do the same for each pair of a batch, on one core and then on worker processes."""
        for name, call in (("`sinkhorn_cpd`", self.papers), ("`register_batch`", self.registrations)):
            few, seconds, found = pairs[:64], [], []
            for where in ("cuda", "cpu"):
                with open_workers(1, local="threads") as pool, thread_limit(1):
                    total, results = timed(partial(call, few, where, pool), 1)
                seconds.append(total / len(few))
                found.append(results)
            for pair, *both in zip(few, *found, strict=True):
                self.compare(f"{name}, a batch", pair[0], *both)
            yield f"{name}, one core", seconds[0], seconds[1]
            seconds = []
            for where in ("cuda", "cpu"):
                many = pairs if where == "cuda" else pairs[: len(pairs) // 8 + 1]
                with open_workers(workers_for(where)) as pool:
                    call(many[: len(many) // 4 + 1], where, pool)  # the processes start
                    seconds.append(timed(partial(call, many, where, pool), 1)[0] / len(many))
            yield f"{name}, warm processes", seconds[0], seconds[1]

    def registrations(self, pairs: Sequence[Pair], where: str, pool: Workers) -> list[Any]:
        workers = 1 if pool.shares_memory else pool.executor
        results = sc.register_batch(pairs, method=self.method, device=where, workers=workers)
        if errors := [result.reasons[0] for result in results if result.verdict == "error"]:
            raise RuntimeError(errors[0])
        return [result.transform for result in results]

    def papers(self, pairs: Sequence[Pair], where: str, pool: Workers) -> list[Any]:
        """Run the paper's call on many pairs, as `scpd bench --method paper` does."""
        done = run_on_device(partial(self.paper, device=where), pairs, pool, where)
        results = {id(pair): found for pair, found in done}
        if errors := [found.reason for found in results.values() if isinstance(found, Failure)]:
            raise RuntimeError(errors[0])
        return [results[id(pair)] for pair in pairs]

    def show(self, title: str, rows: Iterator[tuple[str, float, float]], pairs: Sequence[Pair]) -> None:
        """Print times, beside the dense algorithm's on `pairs` if there are any."""
        times = [timed(partial(self.dense, pair), self.repeats)[0] for pair in pairs]
        print(f"\n## {title}\n\n| Call | card, ms | CPU, ms | CPU / card | dense on the card / card |")
        print("|---|---|---|---|---|")
        for name, card, host in rows:
            ratio = f"{statistics.mean(times) / card:.1f}" if times else "does not fit"
            cells = f"{card * 1e3:.2f}", f"{host * 1e3:.2f}", f"{host / card:.1f}", ratio
            print(f"| {name} | {' | '.join(cells if self.real else '----')} |", flush=True)


def main() -> int:
    warnings.simplefilter("ignore", sc.RegistrationWarning)
    try:
        device = backend_for("cuda").device
    except sc.InputError as error:
        sys.exit(str(error))
    report = Report(device)
    name = torch.cuda.get_device_name(device) if report.real else "Triton's interpreter"
    print(f"# {name}, {cores()} cores, torch {torch.__version__}\n\n`register` runs method sinkhorn-cpd.")
    report.check()

    pair = report.pair(3000)
    report.show("One pair of 3,000 points", report.one_pair(pair, report.repeats), [pair])
    shapes = [made_up_shape(8192 if report.real else 100, shape) for shape in range(16)]
    count = 512 * workers_for("cuda") if report.real else 2
    trials = (modelnet_trial(shapes[index % 16], np.random.default_rng(index)) for index in range(count))
    pairs = [(trial.source, trial.target) for trial in trials]
    report.show("Each pair of a batch, 2,048 points", report.batch(pairs), pairs[:4])
    pair = report.pair(1_000_000, noise=0.002, outlier=0, overlap=1)
    report.show("One pair of a million points", report.one_pair(pair, 1), [])

    print(f"\n## The card against the CPU\n\n| Call | largest gap | within {AGREEMENT:g} |\n|---|---|---|")
    for name, gap in report.gaps.items():
        print(f"| {name} | {gap:.1e} | {'yes' if gap <= AGREEMENT else 'NO'} |")
    return int(not all(gap <= AGREEMENT for gap in report.gaps.values()))


if __name__ == "__main__":
    sys.exit(main())
