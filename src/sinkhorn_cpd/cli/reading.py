"""How commands read their inputs: which columns of a table are its coordinates, and how lists pair up."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cyclopts import Parameter

from .. import io
from ..cloud import Cloud
from ..errors import InputError
from ..io.axes import Choice, checked_choice
from ..io.formats import choices_for
from ..io.labels import partners, unlabelled
from .console import say


def parsed(columns: str | None) -> Choice | None:
    """Return a flag's value as `read` takes it, where positions count from 0."""
    if columns is None:
        return None
    choice = tuple(int(part) - 1 if str(part).isdecimal() else part for part in checked_choice(columns))
    if -1 in choice:
        raise InputError(f"columns count from 1 on the command line, unlike {columns}")
    return choice


@Parameter(name="*", group="Features")
@dataclass(frozen=True, kw_only=True)
class Features:
    """The flags that say what counts besides the points' places.

    Args:
        features: Attributes that tell points apart, such as intensity or label, with commas between them.
            A star stands for any text, as in `PC*`. By default colour counts, if both files have it.
        no_features: Go by the shapes alone.
    """

    features: str | None = None
    no_features: bool = False

    @property
    def choice(self) -> Any:
        """The `features` argument of `register`."""
        if self.features is None:
            return None if self.no_features else "auto"
        if self.no_features:
            raise InputError("--features and --no-features contradict each other")
        return "auto" if self.features == "auto" else tuple(map(str.strip, self.features.split(",")))


@Parameter(name="*", group="Tables")
@dataclass(frozen=True, kw_only=True)
class Columns:
    """The flags of a command with two inputs.

    Args:
        columns: Those of x, y and z in each table, by name or by number from 1, such as E,N,H or 3,2,4.
        source_columns: The same for the source alone.
        target_columns: The same for the target alone.
    """

    columns: str | None = None
    source_columns: str | None = None
    target_columns: str | None = None

    def choices(self, source: Path, target: Path) -> list[Any]:
        shared = choices_for([source, target], parsed(self.columns))
        return [parsed(self.source_columns) or shared[0], parsed(self.target_columns) or shared[1]]

    def read(self, source: Path, target: Path, ras: bool = False) -> tuple[Cloud, Cloud]:
        first, second = self.choices(source, target)
        return io.read(source, first, ras=ras), io.read(target, second, ras=ras)


def pairable(source: Cloud, target: Cloud, by_row: bool) -> Cloud:
    """Return the target, without its labels if rows are to pair the points. Say if labels do otherwise."""
    if by_row:
        return unlabelled(target)
    with warnings.catch_warnings(action="ignore"):  # the fit names the labels that lack a partner
        if partners(source, target) is not None:
            say("the labels of the two lists differ in order, and pair the points")
    return target
