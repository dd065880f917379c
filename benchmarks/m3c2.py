"""M3C2 against py4dgeo on real lidar, given the same scales: agreement, false alarms and time on one thread.

python benchmarks/m3c2.py FOLDER, where FOLDER has a cases.json of `source`, `target` and true `matrix`.
"""

import json
import logging
import sys
import time
from pathlib import Path

import numpy as np
import py4dgeo

import sinkhorn_cpd as sc
from sinkhorn_cpd.cloud import Array


def peer(a: Array, b: Array, scales: sc.M3C2, length: float) -> tuple[Array, Array]:
    epochs = py4dgeo.Epoch(b), py4dgeo.Epoch(a)
    options = {"cyl_radius": scales.radius, "normal_radii": [scales.normal_radius], "max_distance": length}
    distances, more = py4dgeo.M3C2(epochs=epochs, corepoints=a, **options).run()
    return distances, more["lodetection"]


def main(folder: Path) -> None:
    logging.getLogger("py4dgeo").disabled = True
    py4dgeo.set_num_threads(1)
    cases = json.loads((folder / "cases.json").read_text())
    print("| Case | Distances alike | Significant | In py4dgeo | With our own lengths | Times as fast |")
    print("|---|--:|--:|--:|--:|--:|")
    for case in cases:
        if "init" in case or not case["name"].startswith(("still", "sunk")):
            continue
        a, b = (sc.read(folder / case[role]).points for role in ("source", "target"))
        a = sc.Linear(np.array(case["matrix"]))(a)
        default = sc.compare(a, b, method="m3c2", threads=1)
        # py4dgeo cuts a cylinder into slabs a radius long. With an even number it loses the core point.
        scales, length = default.scales, 8.5 * default.scales.radius
        started = time.process_time()
        ours = sc.compare(a, b, method=scales, max_distance=length, threads=1)
        between = time.process_time()
        distances, level = peer(a, b, scales, length)
        ratio = (time.process_time() - between) / (between - started)
        both = np.isfinite(ours.distances + distances)
        alike = np.mean(abs(ours.distances - distances)[both] < 1e-3 * scales.radius)
        shares = alike, ours.changed, np.mean((abs(distances) > level)[both]), default.changed
        print(
            f"| {case['name']} | {' | '.join(f'{100 * s:.1f} %' for s in shares)} | {ratio:.1f} |", flush=True
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
