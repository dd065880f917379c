"""The output folder of a batch, which is also its memory.

batch.json      the format's version and the options
transforms/     a transform file for each finished pair, written whole or not at all
aligned/        the moved sources, on request
summary.csv     a row for each pair: added as it finishes, and put in order at the end
"""

import json
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..io import PathLike, atomic_write
from ..io.formats import check_writable, naming
from ..io.transforms.files import save_transform
from ..jobs.sheets import csv_line
from ..transforms import Linear
from ..transforms.records import from_record, load_with_notes
from .identity import described, fingerprint
from .pairs import Pair, is_path
from .results import PairResult

FORMAT, VERSION = "sinkhorn-cpd batch", 1
_MATRIX = [f"m{row}{column}" for row in range(4) for column in range(4)]
_NUMBERS = ("overlap", "rmse", "seconds", "confidence")
_HEADER = ["source", "target", "verdict", "reasons", *_NUMBERS[:3], "transform", *_MATRIX, "confidence"]
_STEM_BYTES = 100  # two stems and an ending stay within any file system's limit


class Folder:
    """Knows which of `pairs` are finished, and stores the others' results."""

    def __init__(self, path: PathLike, pairs: Sequence[Pair], options: dict[str, Any]) -> None:
        self.path, self.pairs = Path(path).absolute(), pairs
        self.summary = self.path / "summary.csv"
        self._claim({name: described(value) for name, value in sorted(options.items())})
        seen: dict[int, tuple[str, str]] = {}
        prints = [[seen.get(id(p)) or seen.setdefault(id(p), fingerprint(p)) for p in pair] for pair in pairs]
        shared = fingerprint(options.get("init"))
        # Which pair it is, and in what state its files were: a changed file is registered again,
        # and one that this machine cannot see counts as unchanged.
        self._keys = [described([which for which, _ in parts], short=True) for parts in prints]
        self._states = [[state for _, state in (*parts, shared)] for parts in prints]
        self.names: list[str] = []
        self.finished: dict[int, PairResult] = {}
        self._resume()

    def _claim(self, options: dict[str, str]) -> None:
        """Make sure that what is in the folder is of a batch with these options."""
        mark = self.path / "batch.json"
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path}: this is a file; name a folder for the results")
        if mark.exists():
            stored = _options_in(mark)
            changed = [name for name in stored | options if stored.get(name) != options.get(name)]
            if changed and any(self.path.glob("transforms/*.json")):
                raise InputError(
                    f"{self.path}: it holds the results of a batch with another {changed[0]} "
                    f"({stored.get(changed[0], 'the default')}); choose another folder"
                )
        elif taken := [n for n in ("summary.csv", "transforms", "aligned") if (self.path / n).exists()]:
            raise InputError(f"{self.path}: its {taken[0]} is not from a batch; choose another folder")
        self.path.mkdir(parents=True, exist_ok=True)
        with atomic_write(mark, text=True) as stream:
            json.dump({"format": FORMAT, "version": VERSION, "options": options}, stream, indent=2)
        (self.path / "transforms").mkdir(exist_ok=True)

    def _resume(self) -> None:
        """Take over the stored results that still hold, and name the other pairs' files."""
        wanted, stored, taken = set(self._keys), {}, set()
        for file in self.path.glob("transforms/*.json"):
            try:
                key, state, result = _read(file)
            except (ValueError, LookupError, TypeError):
                if not file.stat().st_size:  # as a power cut may leave it
                    continue
            else:
                if key in wanted:
                    stored[key] = file.stem, state, result
            taken.add(file.stem.casefold())
        names: dict[str, str] = {key: name for key, (name, _, _) in stored.items()}
        repeats: dict[str, int] = {}
        for index, (pair, key) in enumerate(zip(self.pairs, self._keys, strict=True)):
            if key in stored and all(
                now in ("", then) for now, then in zip(self._states[index], stored[key][1], strict=False)
            ):
                self.finished[index] = stored[key][2]
            if key not in names:
                name = stem = _name(index, pair)
                while name.casefold() in taken:
                    repeats[stem] = repeats.get(stem, 1) + 1
                    name = f"{stem}-{repeats[stem]}"
                names[key] = name
                taken.add(name.casefold())
            self.names.append(names[key])

    def aligned(self, index: int) -> Path | None:
        """Return where a pair's moved source goes, if the source is a file."""
        source = self.pairs[index].source
        if not is_path(source):
            return None
        try:
            check_writable(source)
        except InputError:
            return self.path / "aligned" / f"{self.names[index]}.ply"
        return self.path / "aligned" / f"{self.names[index]}{Path(source).suffix}"

    def add(self, index: int, result: PairResult, moved: bool) -> None:
        """Store a result, for which a worker may have written the `moved` source.

        An error is only listed, so that the next run tries its pair again.
        """
        if result.transform is not None and not result.resumed:
            file = self.path / "transforms" / f"{self.names[index]}.json"
            if not moved and file.exists() and (outdated := self.aligned(index)):
                outdated.unlink(missing_ok=True)
            notes = {name: getattr(result, name) for name in _NOTES}
            notes |= {name: None for name in _NUMBERS if not math.isfinite(notes[name])}
            batch = {"pair": self._keys[index], "state": self._states[index]}
            save_transform(file, result.transform, "scpd", **notes, batch=batch)
        with self.summary.open("a", encoding="utf-8", errors="surrogateescape", newline="") as stream:
            stream.write(self._line(index, result))

    def summarise(self, results: Iterable[tuple[int, PairResult]]) -> None:
        """Write the summary anew. Its byte order mark makes spreadsheets read names as UTF-8."""
        with atomic_write(self.summary, text=True) as stream:
            stream.write("\ufeff" + ",".join(_HEADER) + "\n")
            stream.writelines(self._line(index, result) for index, result in results)

    def _line(self, index: int, result: PairResult) -> str:
        file = None if result.transform is None else f"transforms/{self.names[index]}.json"
        cells = np.full((4, 4), np.nan)
        if isinstance(result.transform, Linear) and (size := len(result.matrix)) <= 4:
            cells[:size, :size] = result.matrix
        facts = result.verdict, "; ".join(result.reasons), result.overlap, result.rmse, result.seconds
        return csv_line(
            [result.source, result.target, *facts, file, *cells.ravel().tolist(), result.confidence]
        )


_NOTES = ("source", "target", "verdict", "reasons", *_NUMBERS, "weak_directions", "alternatives")


def _read(file: Path) -> tuple[str, list[str], PairResult]:
    transform, notes = load_with_notes(file)
    result = PairResult(
        notes["verdict"],
        tuple(notes["reasons"]),
        transform,
        tuple(map(from_record, notes["alternatives"])),
        weak_directions=tuple(notes["weak_directions"]),
        resumed=True,
    )
    numbers: dict[str, Any] = {name: float(notes[name]) for name in _NUMBERS if notes.get(name) is not None}
    return notes["batch"]["pair"], list(notes["batch"]["state"]), replace(result, **numbers)


def _options_in(mark: Path) -> dict[str, str]:
    with naming(mark):
        try:
            stored = json.loads(mark.read_bytes())
            kind, version, options = stored["format"], stored["version"], dict(stored["options"])
        except (ValueError, LookupError, TypeError):
            kind = None
        if kind != FORMAT:
            raise InputError("this file is not from a batch; choose another folder")
        if version != VERSION:
            raise InputError(f"this release reads version {VERSION} of the format, not {version!r}")
    return options


def _name(index: int, pair: Pair) -> str:
    if not any(map(is_path, pair[:2])):
        return f"pair-{index}"
    stems = (Path(part).stem if is_path(part) else f"cloud-{index}" for part in pair[:2])
    short = (stem.encode(errors="replace")[:_STEM_BYTES].decode(errors="ignore") for stem in stems)
    return re.sub(r'^\.|[\x00-\x1f<>:"/\\|?*]', "_", "_to_".join(short))
