"""Points that have names, such as landmarks and survey marks, and how two lists of them pair up."""

import re
import unicodedata
import warnings
from dataclasses import replace

import numpy as np

from ..cloud import Array, Cloud
from ..errors import InputError
from .attributes import plain_name
from .axes import names_an_id

_NAMED = 8  # labels that a message lists
_BY_ROW = "to pair them by row, pass --by-row, or in Python the points alone"


def label_columns(cloud: Cloud) -> list[str]:
    """Return the attributes that may name the points, the likeliest first."""
    table = cloud.metadata.get("text", {"names": {}, "axes": [0]})
    leading = [name for at, name in table["names"].items() if at < min(table["axes"])]
    ranks = {}
    for name, values in cloud.attributes.items():
        word, text = plain_name(name), np.asarray(values).dtype.kind in "OUS"
        if np.ndim(values) != 1 or (not text and re.search("index|idx|row|unnamed", word)):
            continue
        if names_an_id(name):
            ranks[name] = 0 if "label" in word else 1 if "name" in word else 2
        elif text and name in table["names"].values():
            ranks[name] = 4 if name not in leading else 3
        elif name in leading and table["layout"].header is None:
            ranks[name] = 3
    return sorted(ranks, key=ranks.__getitem__)


def label_column(cloud: Cloud) -> str | None:
    return next(iter(label_columns(cloud)), None)


def _labels(cloud: Cloud) -> list[list[str]]:
    """Return each column that tells most points apart, unlike a class, in one spelling."""
    found = []
    for name in label_columns(cloud):
        values = np.asarray(cloud.attributes[name])
        if values.dtype.kind not in "OUS" and 2 * len(np.unique(values)) <= len(values):
            continue
        exact = [" ".join(str(label).split()) for label in values.tolist()]
        loose = [
            re.sub(r"^0+(?=\d)|(?<=\d)\.0$", "", unicodedata.normalize("NFKC", label).casefold())
            for label in exact
        ]
        labels = loose if len(set(loose)) == len(set(exact)) else exact
        if 2 * len(set(labels) - {""}) > len(labels):
            found.append(labels)
    return found


def partners(source: Cloud, target: Cloud) -> Array | None:
    """Return for each source row the target row with its label, or -1; None if the rows pair as they stand.

    Lists without a label in common pair by row, as do those of which one has no labels.
    """
    ours = _labels(source)
    theirs = _labels(target) if ours else []
    first, second = next(((a, b) for a in ours for b in theirs if set(a) & set(b) - {""}), ([], []))
    if first == second:
        return None
    for labels, role in ((first, "source"), (second, "target")):
        words, counts = np.unique([label for label in labels if label], return_counts=True)
        if counts.max() > 1:
            raise InputError(f"the {role} has the label {str(words[counts.argmax()])!r} twice; {_BY_ROW}")
    rows = {label: row for row, label in enumerate(second) if label}
    found = np.array([rows.get(label, -1) for label in first])
    alone = sorted(set(first) ^ set(second))
    shifted = ((found >= 0) & (found != np.arange(len(found)))).any()
    if alone and shifted and len(first) == len(second) and all(label.isdecimal() for label in first + second):
        raise InputError(
            f"the rows are numbered differently, and {_listed(alone)} have no partner; delete those to"
            f" pair the others by number, or {_BY_ROW}"
        )
    if alone:
        warnings.warn(f"paired by label, without those in only one list: {_listed(alone)}", stacklevel=3)
    return found


def in_rows(values: Array, rows: Array | None) -> Array:
    """Return the target's (N, D) `values` in the source's rows, with NaN for those without a partner."""
    return values if rows is None else np.where((rows < 0)[:, None], np.nan, values[rows])


def unlabelled(cloud: Cloud) -> Cloud:
    names = label_columns(cloud)
    return replace(cloud, attributes={key: own for key, own in cloud.attributes.items() if key not in names})


def _listed(labels: list[str]) -> str:
    return ", ".join(map(repr, labels[:_NAMED])) + f" and {len(labels) - _NAMED} more" * (
        len(labels) > _NAMED
    )
