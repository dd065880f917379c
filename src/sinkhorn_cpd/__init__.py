"""Point cloud registration from any pose, in any unit, with an honest verdict."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import metrics as metrics
    from .api import prepare as prepare
    from .api import register as register
    from .batch import PairResult as PairResult
    from .batch import register_batch as register_batch
    from .cloud import Cloud as Cloud
    from .deviation import Deviation as Deviation
    from .deviation import compare as compare
    from .errors import InputError as InputError
    from .errors import LossWarning as LossWarning
    from .errors import RegistrationWarning as RegistrationWarning
    from .io import read as read
    from .io import write as write
    from .paper import sinkhorn_cpd as sinkhorn_cpd
    from .recipes import CPD as CPD
    from .recipes import SinkhornCPD as SinkhornCPD
    from .recipes import methods as methods
    from .result import Result as Result
    from .transforms import Linear as Linear
    from .transforms import Transform as Transform
    from .transforms.storage import load_transform as load_transform

# Public name -> its module. Names load on first use, so that importing the package stays instant.
_HOMES = {
    "CPD": "recipes",
    "Cloud": "cloud",
    "Deviation": "deviation",
    "InputError": "errors",
    "Linear": "transforms",
    "LossWarning": "errors",
    "PairResult": "batch",
    "RegistrationWarning": "errors",
    "Result": "result",
    "SinkhornCPD": "recipes",
    "Transform": "transforms",
    "compare": "deviation",
    "load_transform": "transforms.storage",
    "methods": "recipes",
    "metrics": "metrics",
    "prepare": "api",
    "read": "io",
    "register": "api",
    "register_batch": "batch",
    "sinkhorn_cpd": "paper",
    "write": "io",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = import_module(f".{_HOMES[name]}", __name__)
    globals()[name] = value = module if name == _HOMES[name] else getattr(module, name)
    return value


def __dir__() -> list[str]:
    return __all__
