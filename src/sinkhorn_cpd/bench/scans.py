"""Real scans: any folder with a pairs.json."""

import json
from functools import partial
from pathlib import Path

import numpy as np

from ..cloud import Array
from ..errors import InputError
from ..io import PathLike, read
from ..io.formats import naming
from .cases import Case, Trial, generator, reoriented

# The lists that publish their own test of success: degrees and metres.
_LIMITS = {"3dmatch": (15.0, 0.3), "3dlomatch": (15.0, 0.3)}
_OBJECT_LIMITS = 5.0, np.inf


def scan_cases(
    folder: PathLike,
    *,
    benchmark: str | None = None,
    min_overlap: float = 0.0,
    pairs: int | None = None,
    max_rotation: float | None = None,
    max_translation: float | None = None,
    random_orientation: bool = True,
    seed: int = 0,
) -> list[Case]:
    """List the pairs in `folder`/pairs.json, or as many as `pairs` drawn from them.

    Each entry has `source` and `target`, paths from the folder, and the `matrix` that takes one onto the
    other. It may have an `overlap`, and the name of the `benchmark` that it belongs to.
    """
    folder = Path(folder).resolve()
    cases = []
    for source, target, truth, overlap, listed in _entries(folder / "pairs.json"):
        if overlap < min_overlap or (benchmark or listed).lower() != listed.lower():
            continue
        rotation, translation = _LIMITS.get(listed.lower(), _OBJECT_LIMITS)
        cases.append(
            Case(
                {"benchmark": listed, "source": source, "target": target, "overlap": overlap},
                partial(_load, folder, source, target, truth, seed if random_orientation else None),
                (max_rotation or rotation, max_translation or translation),
                (folder / "pairs.json", folder / source, folder / target),
            )
        )
    if not cases:
        raise InputError(f"{folder / 'pairs.json'}: no pair is on the chosen list with the chosen overlap")
    if pairs is None:
        return cases
    if pairs < 1:
        raise InputError(f"pairs must be at least 1, not {pairs}")
    return [cases[index] for index in np.sort(generator(seed, "pairs").permutation(len(cases))[:pairs])]


def _entries(path: Path) -> list[tuple[str, str, Array, float, str]]:
    with naming(path):
        try:
            return [
                (
                    str(pair["source"]),
                    str(pair["target"]),
                    np.array(pair["matrix"], dtype=float).reshape(4, 4),
                    float(pair.get("overlap", np.nan)),
                    str(pair.get("benchmark", "")),
                )
                for pair in json.loads(path.read_bytes())
            ]
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(
                f"this must be a JSON list of pairs, each with source, target and a 4 × 4 matrix ({error!r})"
            ) from error


def _load(folder: Path, source: str, target: str, truth: Array, seed: int | None) -> Trial:
    trial = Trial(read(folder / source).points, read(folder / target).points, truth)
    return trial if seed is None else reoriented(trial, generator(seed, source, target))
