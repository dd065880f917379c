"""The peak memory of each soft method on a large pair, as a Markdown table. It needs Linux.

Each method gets a process of its own, whose peak includes Python and the libraries.
"""

import argparse
import subprocess
import sys
import warnings

import numpy as np
from common import peak_megabytes

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.cases import random_motion
from sinkhorn_cpd.bench.shapes import made_up_shape
from sinkhorn_cpd.recipes import METHODS

SOFT = "sinkhorn-cpd cpd bcpd lsg-cpd filterreg rpot robot em-icp rpm tps-rpm kc gmm"


def row(name: str, count: int) -> str:
    source, truth = made_up_shape(count), random_motion(np.random.default_rng(0), 0.1, 10)
    model = METHODS[name].models[0]
    result = sc.register(source, truth(made_up_shape(count, seed=1)), method=name, model=model)
    peak = peak_megabytes()
    error = 100 * sc.metrics.rmse(source, result, truth) / np.sqrt(source.var(axis=0).sum())
    return f"| {name} | {model} | {peak:.0f} | {error:.2f} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=100_000)
    parser.add_argument("--method", choices=METHODS, help="print only this method's row")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.method:
        print(row(arguments.method, arguments.points))
    else:
        print("| Method | Model | Peak MB | Error, % of the radius |\n|---|---|---|---|", flush=True)
        for method in SOFT.split():
            subprocess.run(
                [sys.executable, __file__, "--method", method, "--points", str(arguments.points)], check=True
            )
