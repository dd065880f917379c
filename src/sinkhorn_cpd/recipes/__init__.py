"""The methods, each a short recipe, and the one table of their names."""

from ..errors import InputError
from .base import Method
from .correlation import GMM, KernelCorrelation
from .cpd import CPD
from .features import FGR, RANSAC, Teaser
from .icp import GICP, ICP, LMICP, PlaneICP, SparseICP
from .mixtures import EMICP, LSGCPD, FilterReg
from .paired import GNC, IRLS, SDP, LeastSquares, Paired
from .sinkhorn import SinkhornCPD
from .sorting import SCS
from .transport import RPM, RPOT, RobOT
from .warps import BCPD, TPSRPM

METHODS: dict[str, type[Method]] = {
    method.name: method
    for method in (
        SinkhornCPD,
        CPD,
        BCPD,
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
        RPM,
        TPSRPM,
        KernelCorrelation,
        GMM,
        FGR,
        Teaser,
        RANSAC,
        SCS,
    )
}
FITS: dict[str, type[Paired]] = {
    method.name: method for method in (LeastSquares, SDP, RANSAC, IRLS, GNC, Teaser)
}


def method_for(method: str | Method, kind: str, dimension: int) -> Method:
    """Return the method object for a name or an object, if it can fit this model in this dimension."""
    if isinstance(method, str) and method in METHODS:
        method = METHODS[method]()
    elif isinstance(method, str) and method in FITS:
        method = FITS[method]()  # which refuses to run, and points to `fit`
    if not isinstance(method, Method):
        raise InputError(f"unknown method {method!r}: choose from auto, {', '.join(METHODS)}")
    _check_use(method, method.models, kind, dimension)
    return method


def paired_method_for(method: str | Method, kind: str, dimension: int) -> Paired:
    """Do the same for the methods that `fit` takes."""
    if isinstance(method, str) and method in FITS:
        method = FITS[method]()
    if not isinstance(method, Paired) or method.name not in FITS:
        name = getattr(method, "name", method)
        hint = "; it finds its own pairs, in register" if isinstance(name, str) and name in methods() else ""
        raise InputError(f"{name!r} is no method for paired rows{hint}: choose from {', '.join(FITS)}")
    _check_use(method, method.fits, kind, dimension)
    return method


def _check_use(method: Method, kinds: tuple[str, ...], kind: str, dimension: int) -> None:
    if kind not in kinds:
        raise InputError(f"{method.name} cannot fit the {kind} model, only {', '.join(kinds)}")
    if method.dimensions and dimension not in method.dimensions:
        allowed = " and ".join(f"{d}-D" for d in method.dimensions)
        raise InputError(f"{method.name} works on {allowed} points, not {dimension}-D")


def methods() -> tuple[str, ...]:
    """Return the names that `register(method=...)` takes."""
    return ("auto", *METHODS)
