"""The output folder of an inspection: a `Store` of transform files, with the findings as their notes."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import msgspec

from ..io import PathLike
from ..io.transforms.files import VERSION, save_transform
from ..jobs.folders import split_name
from ..jobs.identity import is_path
from ..jobs.sheets import Sheet
from ..jobs.store import SUMMARY, Entry, Layout, Store
from ..transforms.records import load_with_notes
from .results import Inspection

_FIGURES = ("lowest", "highest", "rms", "noise", "within", "coverage", "measured", "left_out", "verdict")
_HEADER = ["scan", "status", "reasons", *_FIGURES, "worst_x", "worst_y", "worst_z", "record"]
_NOTES = [one.name for one in fields(Inspection) if one.name not in ("transform", "resumed")]


def notes_of(inspection: Inspection) -> dict[str, Any]:
    """Return the findings as JSON holds them."""
    return {name: getattr(inspection, name) for name in _NOTES} | {
        "places": [asdict(place) for place in inspection.places]
    }


def _read(file: Path) -> Inspection:
    transform, notes = load_with_notes(file)
    if missing := [name for name in _NOTES if name not in notes]:
        raise ValueError(f"{missing[0]} is missing")
    found = msgspec.convert({name: notes[name] for name in _NOTES}, Inspection)
    return replace(found, transform=transform, resumed=True)


_LAYOUT = Layout("sinkhorn-cpd inspection", 1, "results", VERSION, _read, ("reports", "aligned"))


class Folder(Store[Inspection]):
    """Knows which `scans` are finished, and stores the others' results."""

    def __init__(
        self, path: PathLike, scans: Sequence[Any], cad: Any, datums: Any, options: Mapping[str, Any]
    ) -> None:
        entries = [
            Entry([scan], [split_name(scan)[0] if is_path(scan) else f"scan-{index}"])
            for index, scan in enumerate(scans)
        ]
        # Another model is another inspection; the same file, changed, has its scans inspected again.
        meshes = {"model": cad, "set of datums": datums}
        named = {
            name: Path(one).name if is_path(one) else one for name, one in meshes.items() if one is not None
        }
        super().__init__(path, _LAYOUT, {**options, **named}, entries, [cad, datums])
        self._summary = Sheet(self.path / SUMMARY, _HEADER)

    def products(self, index: int, report: bool, aligned: bool) -> tuple[Path | None, Path | None]:
        """Return where a scan's page and its moved points go, if they are wanted."""
        return (
            self._product("reports", f"{self.names[index]}.html") if report else None,
            self._product("aligned", f"{self.names[index]}.ply") if aligned else None,
        )

    def has(self, index: int, report: Path | None, aligned: Path | None) -> bool:
        """Return whether a scan is finished, and these files of it are there."""
        found = self.finished.get(index)
        return found is not None and all(
            file.exists() for file in (report, aligned if found.measured else None) if file
        )

    def add(self, index: int, result: Inspection) -> None:
        """Store a result. An error is only listed, so that the next run tries its scan again."""
        if result.transform:
            notes = notes_of(result)
            save_transform(self.record(index), result.transform, "scpd", **notes, batch=self.stamp(index))
        self._summary.add(self._row(index, result))

    def summarise(self, results: Mapping[int, Inspection]) -> None:
        self._summary.rewrite(self._row(index, results[index]) for index in sorted(results))

    def _product(self, folder: str, name: str) -> Path:
        (self.path / folder).mkdir(exist_ok=True)
        return self.path / folder / name

    def _row(self, index: int, result: Inspection) -> list[Any]:
        worst = result.places[0].position if result.places else (None,) * 3
        record = result.transform and f"{_LAYOUT.records}/{self.names[index]}.json"
        figures = (getattr(result, name) for name in _FIGURES)
        return [result.scan, result.status, "; ".join(result.reasons), *figures, *worst, record]
