"""The methods, each a short recipe, and the one table of their names."""

from ..errors import InputError
from .base import Method
from .correlation import GMM, KernelCorrelation
from .cpd import CPD
from .icp import GICP, ICP, LMICP, PlaneICP, SparseICP
from .mixtures import EMICP, LSGCPD, FilterReg
from .sinkhorn import SinkhornCPD
from .transport import RPOT, RobOT

METHODS: dict[str, type[Method]] = {
    method.name: method
    for method in (
        SinkhornCPD,
        CPD,
        LSGCPD,
        FilterReg,
        RPOT,
        RobOT,
        ICP,
        PlaneICP,
        GICP,
        EMICP,
        LMICP,
        SparseICP,
        KernelCorrelation,
        GMM,
    )
}


def method_for(method: str | Method, kind: str, dimension: int) -> Method:
    """Return the method object for a name or an object, if it can fit this model in this dimension."""
    if isinstance(method, str) and method in METHODS:
        method = METHODS[method]()
    if not isinstance(method, Method):
        raise InputError(f"unknown method {method!r}: choose from auto, {', '.join(METHODS)}")
    if kind not in method.models:
        raise InputError(f"{method.name} cannot fit the {kind} model, only {', '.join(method.models)}")
    if method.dimensions and dimension not in method.dimensions:
        allowed = " and ".join(f"{d}-D" for d in method.dimensions)
        raise InputError(f"{method.name} works on {allowed} points, not {dimension}-D")
    return method


def methods() -> tuple[str, ...]:
    """Return the names that `register(method=...)` takes."""
    return ("auto", *METHODS)
