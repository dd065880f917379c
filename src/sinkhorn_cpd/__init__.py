"""Point cloud registration from any pose, in any unit, with an honest verdict."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .cloud import Cloud as Cloud
    from .errors import InputError as InputError
    from .errors import LossWarning as LossWarning
    from .errors import RegistrationWarning as RegistrationWarning
    from .io import read as read
    from .io import write as write
    from .result import Result as Result
    from .transforms import Linear as Linear
    from .transforms import Transform as Transform

# Public name -> its module. Names load on first use, so that importing the package stays instant.
_HOMES = {
    "Cloud": "cloud",
    "InputError": "errors",
    "Linear": "transforms",
    "LossWarning": "errors",
    "RegistrationWarning": "errors",
    "Result": "result",
    "Transform": "transforms",
    "read": "io",
    "write": "io",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f".{_HOMES[name]}", __name__), name)
    return value


def __dir__() -> list[str]:
    return __all__
