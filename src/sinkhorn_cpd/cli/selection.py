"""Masks and weights taken from a file's attributes."""

import operator
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from ..cloud import Array, Cloud
from ..errors import InputError
from ..io.formats import naming
from ..io.large import Sampler, read_chunks

_CONDITION = re.compile(r"\s*([^<>=!]+?)\s*(==?|!=|<=|>=|<|>)\s*(\S.*)")
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def sample_of(
    path: Path, conditions: Sequence[str], attribute: str | None, progress: Callable[[float], None]
) -> Cloud:
    """Read a random sample of those points of a large file that count in a fit."""
    sampler, names = Sampler(), [attribute] if attribute else []
    for part in read_chunks(path, progress):
        with naming(path):
            masks = [_meets(part, condition) for condition in conditions]
            masks += [_column(part, name) != 0 for name in names]
        sampler.add(part, np.all([np.isfinite(part.valid_points()[:, 0]), *masks], axis=0))
    return sampler.cloud()


def weights_for(cloud: Cloud, conditions: Sequence[str], attribute: str | None) -> Array | None:
    """Return a weight for each row: the attribute's value or 1, and 0 where a condition fails."""
    if not conditions and attribute is None:
        return None
    weights = np.ones(len(cloud))
    if attribute is not None:
        values = _column(cloud, attribute)
        if values.dtype.kind not in "biuf":
            raise InputError(f"the attribute {attribute!r} holds text, not weights")
        weights *= values
    for condition in conditions:
        weights[~_meets(cloud, condition)] = 0
        if not weights.any():
            raise InputError(f"no point is left by the mask {condition!r}")
    return weights


def _column(cloud: Cloud, name: str) -> Array:
    """Find an attribute or coordinate by its name in any case, or by a start that only it has."""
    columns = dict(zip("xyz", cloud.points.T, strict=False)) | cloud.attributes
    for matches in (
        str.__eq__,
        lambda key, name: key.lower() == name.lower(),
        lambda key, name: key.lower().startswith(name.lower()),
    ):
        found = [values for key, values in columns.items() if matches(key, name) and values.ndim == 1]
        if len(found) == 1:
            return found[0]
    raise InputError(f"no single attribute is named {name!r}; there are {', '.join(columns)}")


def _meets(cloud: Cloud, condition: str) -> Array:
    if not (parts := _CONDITION.fullmatch(condition)):
        raise InputError(f"a mask looks like classification=2,9 or intensity>100, not {condition!r}")
    values, relation = _column(cloud, parts[1]), parts[2]
    words = [word.strip() for word in parts[3].split(",")]
    numeric = values.dtype.kind in "biuf"
    if relation in _ORDERS and (len(words) > 1 or not numeric):
        raise InputError(f"{relation} compares numbers with one number, unlike the mask {condition!r}")
    try:
        wanted = [float(word) if numeric else word for word in words]
    except ValueError:
        raise InputError(f"{parts[1]} holds numbers, unlike the mask {condition!r}") from None
    if relation in _ORDERS:
        return _ORDERS[relation](values, wanted[0])
    return np.any([values == value for value in wanted], axis=0) != (relation == "!=")
