"""Turn the `features` argument of `register` into a few standardised numbers for each point."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from .cloud import Array, Cloud, as_array
from .errors import InputError
from .geometry.appearance import Appearance
from .geometry.pyramid import sample_rows
from .geometry.scan import Scan
from .io.attributes import COLOUR, plain_name, translated

_CHANNELS = 8  # longer vectors are reduced to so many components
_CATEGORIES = 256  # the commonest are kept
_CLIP = 8.0  # in standard deviations
_SAMPLE, _NEIGHBOURS = 20_000, 8
_COLOUR_WORDS = {"colour", "color", "rgb"}
_QUANTITIES = (*COLOUR, "intensity", "reflectance", "reflectivity", "nir")  # whole numbers that are no labels
_FORMS = '"auto", None, names of attributes, or two arrays with one row for each point'

Column = tuple[Array, Array]  # the source's and the target's (N, F) numbers, or (N,) codes of categories


def appearances(features: Any, source: Scan, target: Scan) -> tuple[Appearance, Appearance] | None:
    """Check the `features` of two scans. Return None if there are none, or none that vary."""
    columns = _columns(features, source, target)
    automatic = isinstance(features, str) and features == "auto"
    if columns and source.dimension > 3 and not automatic:
        raise InputError(f"features need 2-D or 3-D points, not {source.dimension}-D")
    columns = [column for column in columns if all(map(_varies, column))]
    if not columns or source.dimension > 3:
        return None
    encoded = cache(lambda: _encoded(columns, (source, target)))

    def of(scan: Scan, side: int) -> Appearance:
        return Appearance(scan.points, scan.weights, lambda: encoded()[side], lambda: scan.pyramid)

    return of(source, 0), of(target, 1)


def feature_names(features: Any) -> list[str] | None:
    """Return the attributes that `features` names, or None if it is anything else."""
    if isinstance(features, str):
        return None if features == "auto" else [features]
    named = isinstance(features, list | tuple) and all(isinstance(name, str) for name in features)
    return list(features) if named else None


def _columns(features: Any, source: Scan, target: Scan) -> list[Column]:
    if features is None:
        return []
    if (names := feature_names(features)) is not None:
        return [_named(one, source, target) for name in names for one in _spelt_out(name, source, target)]
    if isinstance(features, str):
        own, other = _colour(source.cloud), _colour(target.cloud)
        return [] if own is None or other is None else [(own, other)]
    if not isinstance(features, list | tuple) or len(features) != 2:
        raise InputError(f"features must be {_FORMS}")
    own, other = _numbers(features[0], source, "source"), _numbers(features[1], target, "target")
    return [_alike(own, other, "features")]


def _numbers(values: Any, scan: Scan, side: str) -> Array:
    values = as_array(values.toarray() if hasattr(values, "toarray") else values, f"the {side}'s features")
    count = scan.count if scan.cloud is None else len(scan.cloud)
    if values.ndim not in (1, 2) or len(values) != count:
        raise InputError(f"the {side} has {count} rows, but its features have the shape {values.shape}")
    return values.reshape(count, -1)


def _alike(own: Array, other: Array, what: str) -> Column:
    if own.shape[1] != other.shape[1]:
        raise InputError(
            f"the lengths of the {what} differ: {own.shape[1]} in the source, {other.shape[1]} in the target"
        )
    return own, other


def _colour(cloud: Cloud | None) -> Array | None:
    if cloud is None or not cloud.attributes:
        return None
    columns = translated(cloud, "features")
    whole = [values for name, values in columns.items() if plain_name(name).rstrip("sa") in _COLOUR_WORDS]
    if all(name in columns and columns[name].ndim == 1 for name in COLOUR):
        whole = [np.column_stack([columns[name] for name in COLOUR])]
    shapes = (len(cloud), 3), (len(cloud), 4)
    return next((one[:, :3] for one in whole if one.shape in shapes and one.dtype.kind in "iuf"), None)


def _spelt_out(name: str, *scans: Scan) -> list[str]:
    """Return the attributes that a name with * in it stands for, which both clouds have."""
    own, other = (scan.cloud.attributes if scan.cloud else {} for scan in scans)
    if "*" not in name or name in own:
        return [name]
    pattern = re.compile(".*".join(map(re.escape, name.split("*"))), re.IGNORECASE)
    theirs = set(map(plain_name, other))
    if not (names := [one for one in own if pattern.fullmatch(one) and plain_name(one) in theirs]):
        raise InputError(f"no attribute of both clouds matches the feature {name!r}")
    return names


def _named(name: str, source: Scan, target: Scan) -> Column:
    own, other = _attribute(name, source.cloud, "source"), _attribute(name, target.cloud, "target")
    kinds = {own.dtype.kind, other.dtype.kind}
    quantity = plain_name(name).endswith(_QUANTITIES) or plain_name(name) in "rgb"
    if own.ndim == other.ndim == 1 and (kinds - set("biuf") or ("f" not in kinds and not quantity)):
        return _categories(own, other)
    own, other = _numbers(own, source, "source"), _numbers(other, target, "target")
    return _alike(own, other, f"attribute {name!r}")


def _attribute(name: str, cloud: Cloud | None, side: str) -> Array:
    if plain_name(name) in _COLOUR_WORDS and (colour := _colour(cloud)) is not None:
        return colour
    attributes = cloud.attributes if cloud else {}
    spellings = [name] * (name in attributes) or [n for n in attributes if plain_name(n) == plain_name(name)]
    if cloud is None or not spellings:
        has = ", ".join(map(repr, list(attributes)[:20])) + ", …" * (len(attributes) > 20)
        raise InputError(f"the {side} has no attribute {name!r} to use as a feature: it has {has or 'none'}")
    values = np.asarray(attributes[spellings[0]])
    if values.shape[:1] != (len(cloud),):
        raise InputError(f"the {side} has {len(cloud)} rows, but its {name!r} has the shape {values.shape}")
    return values


def _categories(own: Array, other: Array) -> Column:
    """Number the labels that both clouds have, the commonest first. Others get -1, and blanks -2."""
    texts = any(labels.dtype.kind not in "biu" for labels in (own, other))
    both = np.concatenate([np.char.strip(one.astype(str)) if texts else one for one in (own, other)])
    names, codes = np.unique(both, return_inverse=True)
    shared = np.minimum(*(np.bincount(part, minlength=len(names)) for part in np.split(codes, [len(own)])))
    blank = np.isin(names, ["", "nan", "NaN", "NA", "None"]) if texts else np.zeros(len(names), bool)
    shared[blank] = 0
    ranks = np.argsort(np.argsort(-shared, kind="stable"))
    codes = np.where(blank, -2, np.where((shared > 0) & (ranks < _CATEGORIES), ranks, -1))[codes]
    return codes[: len(own)], codes[len(own) :]


def _varies(values: Array) -> bool:
    values = values[:: len(values) // _SAMPLE + 1]
    values = values[values > -2] if values.ndim == 1 else values[np.isfinite(values).all(axis=1)]
    return bool((values != values[:1]).any())


def _encoded(columns: list[Column], scans: tuple[Scan, Scan]) -> list[Array]:
    """Return each scan's (N, C) features. Each cloud is standardised by itself, which evens out exposure."""
    readers = [_reader(columns, side, scan) for side, scan in enumerate(scans)]
    basis = None
    if readers[0](np.arange(1)).shape[1] > _CHANNELS:
        covariance = sum(_smooth_covariance(read, scan) for read, scan in zip(readers, scans, strict=True))
        basis = np.linalg.eigh(covariance)[1][:, : -_CHANNELS - 1 : -1].astype(np.float32)
    encoded = []
    for read, scan in zip(readers, scans, strict=True):
        blocks = map(read, np.array_split(np.arange(len(scan.points)), len(scan.points) // _SAMPLE + 1))
        encoded.append(np.concatenate([block if basis is None else block @ basis for block in blocks]))
    return encoded


def _reader(columns: list[Column], side: int, scan: Scan) -> Callable[[Array], Array]:
    """Return a function from rows of the scan's points to their standardised (n, F) features."""
    origins = scan.origins

    def raw(rows: Array) -> Array:
        parts = []
        for column in columns:
            values = column[side].take(origins[rows], axis=0)
            if values.ndim == 1:
                count = max(codes.max() for codes in column) + 1
                values = np.where(values[:, None] == -2, np.nan, values[:, None] == np.arange(count))
            parts.append(values.astype(float))
        return np.hstack(parts)

    sample = raw(np.arange(0, len(origins), len(origins) // 2000 + 1))
    sample = sample[np.isfinite(sample).all(axis=1)]
    mean, spread = np.zeros(sample.shape[1]), np.ones(sample.shape[1])
    if len(sample):  # a few wild values, such as a code for "no data", must not set the scale
        sample, cut = np.sort(sample, axis=0), len(sample) // 200
        trimmed = sample.clip(sample[cut], sample[-1 - cut])
        sample = np.where(np.ptp(trimmed, axis=0) > 0, trimmed, sample)
        mean, spread = sample.mean(axis=0), np.where(np.ptp(sample, axis=0) > 0, sample.std(axis=0), 1.0)

    def read(rows: Array) -> Array:
        values = raw(rows)
        known = np.isfinite(values @ np.zeros(values.shape[1]))
        values = ((values - mean) / spread).clip(-_CLIP, _CLIP).astype(np.float32)
        values[~known] = np.nan
        return values

    return np.errstate(invalid="ignore")(read)


def _smooth_covariance(read: Callable[[Array], Array], scan: Scan) -> Array:
    """Return (F, F) the covariance of each point's features with its neighbours', which is free of noise."""
    from scipy.spatial import KDTree

    rows = np.arange(len(scan.points))[sample_rows(len(scan.points), _SAMPLE)]
    values, points = np.nan_to_num(read(rows)), scan.points[rows]
    near = KDTree(points).query(points, range(2, min(_NEIGHBOURS + 2, len(rows) + 1)))[1]
    cross = values.T @ sum(values[column] for column in near.T) / near.size
    return cross + cross.T
