"""An output folder that is also a run's memory: a killed run goes on where it stopped.

batch.json      the format, its version and the options
RECORDS/        a JSON file for each finished task, whole or absent, with its `stamp` under "batch"
summary.csv     the caller's `Sheet`
"""

import json
import os
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from ..errors import InputError
from ..io import PathLike, atomic_write
from .identity import described, descriptions, fingerprint, is_path, release
from .locks import locked

R = TypeVar("R")

MARK, SUMMARY = "batch.json", "summary.csv"
_STEM_BYTES = 100  # two stems and an ending stay within any file system's limit


@dataclass(frozen=True)
class Layout(Generic[R]):
    """One kind of folder.

    Attributes:
        records: The subfolder of the records.
        record_version: The latest "version" that a record may state.
        read: Returns a record's result, or raises `ValueError` if it is damaged.
        products: Subfolders of other files, each named as its record is, with an ending of its own.
    """

    format: str
    version: int
    records: str
    record_version: int
    read: Callable[[Path], R]
    products: tuple[str, ...] = ()


class Entry(NamedTuple):
    """A task: the files or clouds that make it the task it is, and the words that name its files."""

    inputs: Sequence[Any]
    words: Sequence[str]


class _Stamp(msgspec.Struct):
    pair: str
    state: list[str]
    release: str = ""  # the first release noted none


class Store(Generic[R]):
    """Knows which tasks are finished, and where the others' results go. Enter `held()` first.

    Args:
        shared: Files that every task reads. As with its own inputs, a task runs again when one changes.

    Attributes:
        finished: The stored results that still hold, by the task's number.
        names: The stem of each task's files.
    """

    def __init__(
        self,
        path: PathLike,
        layout: Layout[R],
        options: Mapping[str, Any],
        entries: Sequence[Entry],
        shared: Sequence[Any] = (),
    ) -> None:
        self.path, self._layout, self._options = Path(path).absolute(), layout, options
        self._entries, self._shared = entries, shared
        parts = {id(part): part for entry in entries for part in (*entry.inputs, *shared)}
        prints = {key: fingerprint(part) for key, part in parts.items()}
        self._keys = [described([prints[id(p)][0] for p in one.inputs], short=True) for one in entries]
        self._states = [[prints[id(p)][1] for p in (*one.inputs, *shared)] for one in entries]
        self.finished: dict[int, R] = {}
        self.names: list[str] = []
        self.protect(*filter(is_path, parts.values()))

    def protect(self, *inputs: PathLike) -> None:
        """Refuse inputs that lie where results are written."""
        own = [os.path.realpath(self.path / name) + os.sep for name in (MARK, *self._outputs)]
        for path in (Path(name) for name in {os.fspath(one) for one in inputs} if "\0" not in name):
            places = os.path.realpath(path), str(Path(os.path.realpath(path.parent), path.name))
            if any((place + os.sep).startswith(tuple(own)) for place in places):
                raise InputError(f"{path}: this input lies where results are written; choose another folder")

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other runs out, take over the results that still hold, and remove those that do not."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path}: this is a file; name a folder for the results")
        self.path.mkdir(parents=True, exist_ok=True)
        with locked(self.path):
            self._check_mark()
            stored = self._stored()
            mark = {"format": self._layout.format, "version": self._layout.version}
            options = {name: described(value) for name, value in sorted(self._options.items())}
            with atomic_write(self.path / MARK, text=True) as stream:
                json.dump(mark | {"options": options}, stream, indent=2)
            (self.path / self._layout.records).mkdir(exist_ok=True)
            self._resume(stored)
            yield

    def record(self, index: int) -> Path:
        return self.path / self._layout.records / f"{self.names[index]}.json"

    def stamp(self, index: int) -> dict[str, Any]:
        """Return what a task's record must hold under "batch"."""
        return {"pair": self._keys[index], "state": self._states[index], "release": release()}

    @property
    def _outputs(self) -> tuple[str, ...]:
        return SUMMARY, self._layout.records, *self._layout.products

    def _check_mark(self) -> None:
        """Make sure that what is in the folder is of this kind of run, with these options."""
        mark, layout = self.path / MARK, self._layout
        if not mark.exists():
            if taken := [name for name in self._outputs if (self.path / name).exists()]:
                raise InputError(f"{self.path}: its {taken[0]} is not from a batch; choose another folder")
            return
        try:
            content = json.loads(mark.read_bytes())
            kind, version, stored = content["format"], content["version"], dict(content["options"])
        except (ValueError, LookupError, TypeError):
            kind = None
        if kind != layout.format:
            raise InputError(f"{mark}: this file is not from a batch of this kind; choose another folder")
        if version != layout.version:
            raise _later(mark, layout.version, version)
        now = {name: descriptions(value) for name, value in self._options.items()}
        changed = [name for name in sorted(stored | now) if stored.get(name) not in now.get(name, ())]
        if changed and any(self.path.glob(f"{layout.records}/*.json")):
            raise InputError(
                f"{self.path}: it holds the results of a batch with another {changed[0]} "
                f"({stored.get(changed[0], 'the default')}); choose another folder"
            )

    def _stored(self) -> list[tuple[str, _Stamp, R | None]]:
        """Return each record's name, stamp and result, which is None if it is damaged or not asked for."""
        wanted, stored = set(self._keys), []
        for file in sorted(self.path.glob(f"{self._layout.records}/*.json")):
            try:
                content = json.loads(file.read_bytes())
                version = content.get("version")
            except (ValueError, AttributeError, RecursionError):
                continue
            if isinstance(version, int | float) and version > self._layout.record_version:
                raise _later(file, self._layout.record_version, version)
            try:
                stamp = msgspec.convert(content.get("batch"), _Stamp)
            except msgspec.ValidationError:
                continue
            try:
                result = self._layout.read(file) if stamp.pair in wanted else None
            except (ValueError, msgspec.ValidationError) as error:
                if _numbers(stamp.release) > _numbers(release()):
                    raise InputError(f"{file}: release {stamp.release} wrote this; upgrade to it") from error
                result = None
            stored.append((file.stem, stamp, result))
        return stored

    def _resume(self, stored: list[tuple[str, _Stamp, R | None]]) -> None:
        """A record without a sound stamp keeps no name, so its task runs again in its place."""
        taken = {name.casefold() for name, _, _ in stored}
        stored = sorted(stored, key=lambda record: record[2] is not None)
        records = {stamp.pair: (stamp, result) for _, stamp, result in stored}
        names = {stamp.pair: name for name, stamp, _ in stored}
        suffixes: dict[str, Iterator[int]] = {}
        others = 0
        for index, (entry, key) in enumerate(zip(self._entries, self._keys, strict=True)):
            stamp, result = records.get(key, (None, None))
            if stamp and result is not None and self._unchanged(index, stamp):
                self.finished[index] = result
                others += stamp.release != release()
            if key not in names:
                name = stem = _file_name(entry.words)
                while name.casefold() in taken:
                    name = f"{stem}-{next(suffixes.setdefault(stem, count(2)))}"
                names[key] = name
                taken.add(name.casefold())
            self.names.append(names[key])
        outdated = set(self.names) - {self.names[index] for index in self.finished}
        self._remove(outdated, held={*outdated, *(name for name, _, _ in stored)})
        if others:
            warnings.warn(
                f"{self.path}: {others:,} of the results are from an earlier or other release, and are kept; "
                f"to redo them, delete the folder's {self._layout.records}/ or choose another folder",
                stacklevel=5,
            )

    def _unchanged(self, index: int, stamp: _Stamp) -> bool:
        """A file that this machine cannot see counts as unchanged. The first release noted only files."""
        states, parts = self._states[index], (*self._entries[index].inputs, *self._shared)
        return len(stamp.state) == len(states) and all(
            now == then or (not now if is_path(part) else not stamp.release)
            for part, now, then in zip(parts, states, stamp.state, strict=True)
        )

    def _remove(self, outdated: set[str], held: set[str]) -> None:
        """Remove the files of these names. Each belongs to the longest `held` name before a dot in it."""
        for folder in (*self._layout.products, self._layout.records):
            for file in list((self.path / folder).glob("*.*")):
                stems = [file.name[: dot.start()] for dot in re.finditer(r"\.", file.name)]
                if next((stem for stem in reversed(stems) if stem in held), None) in outdated:
                    file.unlink()


def _later(file: Path, known: int, found: Any) -> InputError:
    return InputError(f"{file}: this release reads version {known} of the format, not {found!r}: upgrade it")


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,9}", version)[:3]]


def _file_name(words: Sequence[str]) -> str:
    short = (word.encode(errors="replace")[:_STEM_BYTES].decode(errors="ignore") for word in words)
    return re.sub(r'^\.|[\x00-\x1f<>:"/\\|?*]', "_", "_to_".join(short))
