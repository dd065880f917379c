"""The model that a command's flags name."""

from typing import Any

from ..errors import InputError

WARPS = {"nonrigid": "Nonrigid", "tps": "ThinPlate"}


def model_for(name: str, smoothness: float | None) -> Any:
    """Return what `register` takes as its `model`."""
    if smoothness is None:
        return name
    if name not in WARPS:
        raise InputError(f"--smoothness is for --model {' or '.join(WARPS)}, not {name}")
    from .. import deformable

    return getattr(deformable, WARPS[name])(smoothness=smoothness)
