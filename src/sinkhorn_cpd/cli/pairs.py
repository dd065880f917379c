"""The table of matched rows that `--pairs` writes."""

from pathlib import Path
from typing import Any

import numpy as np

from ..cloud import Array, Cloud
from ..io.labels import label_column
from ..jobs.sheets import Sheet
from ..result import Result


def write_pairs(path: Path, result: Result, source: Cloud, target: Cloud) -> None:
    """Write a line for each source row that has a match. Rows count from 1, below any header."""
    partners, confidence = result.correspondences()
    rows = np.flatnonzero(partners >= 0)
    partners = partners[rows]
    distances = np.linalg.norm(result.transform(source.points[rows]) - target.points[partners], axis=1)
    columns = _named("source", source, rows) | _named("target", target, partners)
    columns |= {"distance": distances, "confidence": confidence[rows].round(4)}
    Sheet(path, list(columns)).rewrite(zip(*(column.tolist() for column in columns.values()), strict=True))


def _named(side: str, cloud: Cloud, rows: Array) -> dict[str, Any]:
    name = label_column(cloud)
    return {f"{side}_row": rows + 1} | (
        {f"{side}_id": np.asarray(cloud.attributes[name])[rows]} if name else {}
    )
