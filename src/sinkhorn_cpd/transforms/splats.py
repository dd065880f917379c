"""Gaussian splats in PLY files: each has a rotation, log scales and a colour for each direction."""

from collections.abc import Mapping
from math import factorial

import numpy as np

from ..cloud import Array

_ROTATION = [f"rot_{part}" for part in range(4)]  # a quaternion, w first
_FLAT = -50.0  # the log thickness of a splat that has only two scales
_DIRECTIONS = 64  # on which harmonics are compared; up to 24 are in use


def are_splats(attributes: Mapping[str, Array]) -> bool:
    return attributes.keys() >= {*_ROTATION, "scale_0", "scale_1"}


def moved_splats(attributes: Mapping[str, Array], derivative: Array) -> dict[str, Array]:
    """Return the attributes that change under a Jacobian: one (3, 3) matrix, or one for each splat."""
    from scipy.spatial.transform import Rotation

    derivative = np.nan_to_num(derivative)
    scales = [name for name in ("scale_0", "scale_1", "scale_2") if name in attributes]
    quaternions = np.column_stack([attributes[name] for name in _ROTATION]).astype(np.float64)
    lengths = np.linalg.norm(quaternions, axis=1)
    quaternions[~(np.isfinite(lengths) & (lengths > 0))] = 1, 0, 0, 0
    own = Rotation.from_quat(quaternions, scalar_first=True)
    logs = np.column_stack([attributes[name] for name in scales]).astype(np.float64)
    left, stretches, right = np.linalg.svd(derivative)
    turn = left @ right
    if derivative.ndim == 2 and np.ptp(stretches) < 1e-9 * stretches[0]:
        # A splat is its own image through its centre, so a mirror is as good as the rotation opposite to it.
        own, logs = (
            Rotation.from_matrix(turn * np.sign(np.linalg.det(turn))) * own,
            logs + np.log(stretches[0]),
        )
    else:
        logs = np.nan_to_num(np.pad(logs, ((0, 0), (0, 3 - len(scales))), constant_values=_FLAT)).clip(
            -99, 99
        )
        axes, sizes, _ = np.linalg.svd(derivative @ own.as_matrix() * np.exp(logs)[:, None])
        own, logs = (
            Rotation.from_matrix(axes * np.sign(np.linalg.det(axes))[:, None, None]),
            np.log(sizes + 1e-99),
        )
    changed = dict(zip(_ROTATION + scales, [*own.as_quat(scalar_first=True).T, *logs.T], strict=False))
    changed |= _turned_colours(attributes, turn)
    return {
        name: values.astype(np.result_type(attributes[name], np.float32)) for name, values in changed.items()
    }


def _turned_colours(attributes: Mapping[str, Array], turn: Array) -> dict[str, Array]:
    """Turn the spherical harmonics above degree 0, which f_rest_* lists for red, then green, then blue."""
    names = [f"f_rest_{at}" for at in range(sum(name.startswith("f_rest_") for name in attributes))]
    degree = {9: 1, 24: 2, 45: 3, 72: 4}.get(len(names))
    if degree is None or not attributes.keys() >= set(names):
        return {}
    weights = np.column_stack([attributes[name] for name in names]).reshape(-1, 3, len(names) // 3)
    directions = np.random.default_rng(0).normal(size=(_DIRECTIONS, 3))
    directions /= np.linalg.norm(directions, axis=1)[:, None]
    solver = np.linalg.pinv(_harmonics(directions, degree))
    for start in range(0, len(weights), step := len(weights) if turn.ndim == 2 else 4096):
        rows = slice(start, start + step)
        mixing = solver @ _harmonics(directions @ (turn if turn.ndim == 2 else turn[rows]), degree)
        weights[rows] = weights[rows] @ mixing.swapaxes(-1, -2)
    return dict(zip(names, weights.reshape(len(weights), -1).T, strict=True))


def _harmonics(directions: Array, degree: int) -> Array:
    """Return the real spherical harmonics, with the Condon-Shortley phase, at (..., 3) unit vectors."""
    from scipy.special import lpmv

    azimuth, height = np.arctan2(directions[..., 1], directions[..., 0]), directions[..., 2].clip(-1, 1)
    return np.stack(
        [
            np.sqrt((2 * n + 1) * factorial(n - abs(m)) / factorial(n + abs(m)) * (2 if m else 1))
            * lpmv(abs(m), n, height)
            * (np.sin if m < 0 else np.cos)(abs(m) * azimuth)
            for n in range(1, degree + 1)
            for m in range(-n, n + 1)
        ],
        axis=-1,
    )
