"""The output folder of a batch: a `Store` of transform files, with aligned/ for the moved sources."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from ..errors import InputError
from ..io import PathLike
from ..io.formats import check_writable
from ..io.transforms.files import VERSION, save_transform
from ..jobs.folders import split_name
from ..jobs.identity import is_path
from ..jobs.sheets import Sheet
from ..jobs.store import SUMMARY, Entry, Layout, Store
from ..transforms import Linear
from ..transforms.records import from_record, load_with_notes
from .pairs import Pair
from .results import PairResult

_MATRIX = [f"m{row}{column}" for row in range(4) for column in range(4)]
_NUMBERS = ("overlap", "rmse", "seconds", "confidence")
_HEADER = ["source", "target", "verdict", "reasons", *_NUMBERS[:3], "transform", *_MATRIX, "confidence"]
_Size = Annotated[float, msgspec.Meta(ge=0)]
_Share = Annotated[float, msgspec.Meta(ge=0, le=1.000001)]


class _Notes(msgspec.Struct):
    """What a transform file holds of a `PairResult`."""

    source: str
    target: str
    verdict: Literal["good", "ambiguous", "failed"]
    reasons: tuple[str, ...]
    overlap: _Share | None
    rmse: _Size | None
    seconds: _Size | None
    weak_directions: tuple[str, ...]
    alternatives: tuple[Any, ...]
    confidence: _Share | None = None


def _read(file: Path) -> PairResult:
    transform, stored = load_with_notes(file)
    notes = msgspec.structs.asdict(msgspec.convert(stored, _Notes))
    notes |= {name: math.nan for name in _NUMBERS if notes[name] is None}
    notes["alternatives"] = tuple(map(from_record, notes["alternatives"]))
    return PairResult(transform=transform, resumed=True, **notes)


_LAYOUT = Layout("sinkhorn-cpd batch", 1, "transforms", VERSION, _read, ("aligned",))


class Folder(Store[PairResult]):
    """Knows which of `pairs` are finished, and stores the others' results."""

    def __init__(self, path: PathLike, pairs: Sequence[Pair], options: dict[str, Any]) -> None:
        entries = [Entry(pair, _words(index, pair)) for index, pair in enumerate(pairs)]
        super().__init__(path, _LAYOUT, options, entries, [options.get("init")])
        self._pairs, self._summary = pairs, Sheet(self.path / SUMMARY, _HEADER)

    def aligned(self, index: int) -> Path | None:
        """Return where a pair's moved source goes, if the source is a file."""
        source = self._pairs[index].source
        if not is_path(source):
            return None
        ending = split_name(source)[1]
        try:
            check_writable(f"moved{ending}")
        except InputError:
            ending = ".ply"
        # The first release left ".copc" in names, from which PDAL expects an index that the file lacks.
        plain = ending.lower() == ".laz" and self.names[index].lower().endswith(".copc")
        return self.path / "aligned" / f"{self.names[index]}{'.moved' * plain}{ending}"

    def add(self, index: int, result: PairResult) -> None:
        """Store a result. An error is only listed, so that the next run tries its pair again."""
        if result.transform is not None and not result.resumed:
            notes = {name: getattr(result, name) for name in _Notes.__struct_fields__}
            notes |= {name: None for name in _NUMBERS if not math.isfinite(notes[name])}
            save_transform(self.record(index), result.transform, "scpd", **notes, batch=self.stamp(index))
        self._summary.add(self._row(index, result))

    def summarise(self, results: Iterable[tuple[int, PairResult]]) -> None:
        self._summary.rewrite(self._row(index, result) for index, result in results)

    def _row(self, index: int, result: PairResult) -> list[Any]:
        file = None if result.transform is None else f"transforms/{self.names[index]}.json"
        cells = np.full((4, 4), np.nan)
        if isinstance(result.transform, Linear) and (size := len(result.matrix)) <= 4:
            cells[:size, :size] = result.matrix
        facts = result.verdict, "; ".join(result.reasons), result.overlap, result.rmse, result.seconds
        return [result.source, result.target, *facts, file, *cells.ravel().tolist(), result.confidence]


def _words(index: int, pair: Pair) -> list[str]:
    if not any(map(is_path, pair[:2])):
        return [f"pair-{index}"]
    return [split_name(part)[0] if is_path(part) else f"cloud-{index}" for part in pair[:2]]
