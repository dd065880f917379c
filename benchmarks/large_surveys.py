"""The peak memory and the CPU time of commands on two large LAZ files, beside only reading them with laspy.

python benchmarks/large_surveys.py MILLIONS FOLDER [info] [register] [compare] [m3c2]
"""

import os
import subprocess
import sys
from pathlib import Path

import laspy
import numpy as np

CORNER, SHIFT = np.array([600_000.0, 5_300_000.0, 500.0]), np.array([0.8, -0.5, 0.35])
DENSITY, STRIP = 20, 500_000  # points a square metre; points written at once
READ = "import laspy, sys\nfor f in sys.argv[1:]:\n for _ in laspy.open(f).chunk_iterator(500_000): pass"
COMMANDS = {
    "info": "info a.laz",
    "register": "register a.laz b.laz --matrix found.txt --force",
    "compare": "compare a.laz b.laz",
    "m3c2": "compare a.laz b.laz --method m3c2 --transform found.txt --registration-error 0",
}


def write(path: Path, count: int, seed: int, shift: np.ndarray) -> None:
    """Write hills, strip by strip as an aircraft would."""
    rng, side = np.random.default_rng(seed), (count / DENSITY) ** 0.5
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.scales, header.offsets = np.full(3, 0.001), CORNER
    with laspy.open(path, "w", header=header) as writer:
        for strip in range(count // STRIP):
            x, y = (strip + rng.random(STRIP)) * side * STRIP / count, np.linspace(0, side, STRIP)
            z = rng.normal(0, 0.02, STRIP)
            for k, length in enumerate(np.geomspace(900, 25, 7)):
                phase = (x * np.cos(2.4 * k) + y * np.sin(2.4 * k)) * 6.28 / length + k
                z += length / 40 * np.sin(phase.astype(np.float32))
            record = laspy.ScaleAwarePointRecord.zeros(STRIP, header=header)
            record.x, record.y, record.z = (np.column_stack([x, y, z]) + CORNER + shift).T
            writer.write_points(record)


def measure(name: str, *arguments: str) -> None:
    _, status, usage = os.wait4(
        subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL).pid, 0
    )
    seconds, code = usage.ru_utime + usage.ru_stime, os.waitstatus_to_exitcode(status)
    print(f"| {name} | {usage.ru_maxrss / 1024:.0f} | {seconds:.1f} | {code} |", flush=True)


def main(millions: str, folder: str, *names: str) -> None:
    os.chdir(folder)
    for seed, (name, shift) in enumerate((("a.laz", -SHIFT), ("b.laz", 0 * SHIFT))):
        if not Path(name).exists():
            write(Path(name), int(millions) * 10**6, seed, shift)
    print("| Command | Peak MB | CPU seconds | Exit code |\n|---|--:|--:|--:|")
    measure("laspy reads both", "-c", READ, "a.laz", "b.laz")
    for name in names or COMMANDS:
        measure(name, "-m", "sinkhorn_cpd", *COMMANDS[name].split())
    if Path("found.txt").exists():
        error = (np.loadtxt("found.txt") @ [*CORNER - SHIFT, 1])[:3] - CORNER
        print(f"\nThe registration is {1000 * np.linalg.norm(error):.1f} mm off at the survey's corner.")


if __name__ == "__main__":
    main(*sys.argv[1:])
