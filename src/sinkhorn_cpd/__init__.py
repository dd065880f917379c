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
    from .deformable import Nonrigid as Nonrigid
    from .deformable import ShapeModel as ShapeModel
    from .deformable import ThinPlate as ThinPlate
    from .deviation import M3C2 as M3C2
    from .deviation import Deviation as Deviation
    from .deviation import compare as compare
    from .errors import InputError as InputError
    from .errors import LossWarning as LossWarning
    from .errors import RegistrationWarning as RegistrationWarning
    from .fitting import fit as fit
    from .inspection import Inspection as Inspection
    from .inspection import inspect as inspect
    from .io import read as read
    from .io import write as write
    from .multiway import ManyResult as ManyResult
    from .multiway import load_poses as load_poses
    from .multiway import register_many as register_many
    from .paper import sinkhorn_cpd as sinkhorn_cpd
    from .recipes import BCPD as BCPD
    from .recipes import CPD as CPD
    from .recipes import EMICP as EMICP
    from .recipes import FGR as FGR
    from .recipes import GICP as GICP
    from .recipes import GMM as GMM
    from .recipes import GNC as GNC
    from .recipes import ICP as ICP
    from .recipes import IRLS as IRLS
    from .recipes import LMICP as LMICP
    from .recipes import LSGCPD as LSGCPD
    from .recipes import RANSAC as RANSAC
    from .recipes import RPM as RPM
    from .recipes import RPOT as RPOT
    from .recipes import SCS as SCS
    from .recipes import SDP as SDP
    from .recipes import TPSRPM as TPSRPM
    from .recipes import FilterReg as FilterReg
    from .recipes import KernelCorrelation as KernelCorrelation
    from .recipes import LeastSquares as LeastSquares
    from .recipes import PlaneICP as PlaneICP
    from .recipes import RobOT as RobOT
    from .recipes import SinkhornCPD as SinkhornCPD
    from .recipes import SparseICP as SparseICP
    from .recipes import Teaser as Teaser
    from .recipes import methods as methods
    from .result import Result as Result
    from .transforms import Linear as Linear
    from .transforms import Transform as Transform
    from .transforms import Warp as Warp
    from .transforms.records import load_transform as load_transform

# Public name -> its module. Names load on first use, so that importing the package stays instant.
_HOMES = {
    "BCPD": "recipes",
    "CPD": "recipes",
    "Cloud": "cloud",
    "Deviation": "deviation",
    "EMICP": "recipes",
    "FGR": "recipes",
    "FilterReg": "recipes",
    "GICP": "recipes",
    "GMM": "recipes",
    "GNC": "recipes",
    "ICP": "recipes",
    "IRLS": "recipes",
    "InputError": "errors",
    "Inspection": "inspection",
    "KernelCorrelation": "recipes",
    "LMICP": "recipes",
    "LSGCPD": "recipes",
    "LeastSquares": "recipes",
    "Linear": "transforms",
    "LossWarning": "errors",
    "M3C2": "deviation",
    "Nonrigid": "deformable",
    "ManyResult": "multiway",
    "PairResult": "batch",
    "PlaneICP": "recipes",
    "RANSAC": "recipes",
    "RPM": "recipes",
    "RPOT": "recipes",
    "RegistrationWarning": "errors",
    "Result": "result",
    "RobOT": "recipes",
    "SCS": "recipes",
    "SDP": "recipes",
    "ShapeModel": "deformable",
    "SinkhornCPD": "recipes",
    "SparseICP": "recipes",
    "TPSRPM": "recipes",
    "Teaser": "recipes",
    "ThinPlate": "deformable",
    "Transform": "transforms",
    "Warp": "transforms",
    "compare": "deviation",
    "fit": "fitting",
    "inspect": "inspection",
    "load_transform": "transforms.records",
    "load_poses": "multiway",
    "methods": "recipes",
    "metrics": "metrics",
    "prepare": "api",
    "read": "io",
    "register": "api",
    "register_batch": "batch",
    "register_many": "multiway",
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
