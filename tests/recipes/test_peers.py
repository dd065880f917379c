"""Agreement with independent implementations, on a problem so noisy that each method has its own answer."""

import numpy as np
import pytest

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.cases import random_motion
from sinkhorn_cpd.bench.shapes import made_up_shape
from sinkhorn_cpd.metrics import rmse

pytestmark = pytest.mark.filterwarnings("ignore")

REACH = 0.2
TRUTH = random_motion(np.random.default_rng(0), 0.03, 8)


def pair(count, noise=0.01):
    source, target = (made_up_shape(count, seed=seed) * [1, 0.8, 0.6] for seed in (1, 2))
    return source, TRUTH(target) + np.random.default_rng(3).normal(0, noise, target.shape)


def assert_agree(source, ours, theirs, share):
    """The two answers are nearer to each other than `share` of the peer's distance from the truth."""
    assert rmse(source, theirs, TRUTH) < 0.06
    assert rmse(source, ours, theirs) < share * rmse(source, theirs, TRUTH)


@pytest.fixture
def open3d():
    return pytest.importorskip("open3d", exc_type=ImportError)


def as_open3d(open3d, points):
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
    cells = sc.prepare(points).pyramid.cells(0)
    cloud.normals = open3d.utility.Vector3dVector(cells.shape.normals[np.argsort(cells.rows)])
    return cloud


NEAREST = [(sc.ICP, "ICP"), (sc.PlaneICP, "PLANE_ICP"), (sc.GICP, "GICP")]


@pytest.mark.parametrize(("method", "kind"), NEAREST)
def test_icp_with_small_gicp(method, kind):
    small_gicp = pytest.importorskip("small_gicp")
    source, target = pair(1500)
    settings = {"downsampling_resolution": 1e-4, "max_correspondence_distance": REACH, "max_iterations": 200}
    settings |= {"rotation_epsilon": 1e-7, "translation_epsilon": 1e-7}
    theirs = small_gicp.align(target, source, registration_type=kind, **settings).T_target_source
    ours = sc.register(source, target, method=method(max_distance=REACH, loss="truncated"), init=np.eye(4))
    assert_agree(source, ours, theirs, 0.2 if kind == "ICP" else 0.6)  # it estimates its own normals


@pytest.mark.parametrize(("method", "kind"), NEAREST)
def test_icp_with_open3d(open3d, method, kind):
    peer, (source, target) = open3d.pipelines.registration, pair(1500)
    call, estimation = {
        "ICP": (peer.registration_icp, peer.TransformationEstimationPointToPoint()),
        "PLANE_ICP": (peer.registration_icp, peer.TransformationEstimationPointToPlane()),
        "GICP": (peer.registration_generalized_icp, peer.TransformationEstimationForGeneralizedICP()),
    }[kind]
    clouds = as_open3d(open3d, source), as_open3d(open3d, target)
    theirs = call(
        *clouds, REACH, np.eye(4), estimation, peer.ICPConvergenceCriteria(0, 0, 100)
    ).transformation
    ours = sc.register(source, target, method=method(max_distance=REACH, loss="truncated"), init=np.eye(4))
    if kind == "PLANE_ICP":  # its hard matches cycle for ever, so it is enough that one step of it stays put
        assert_agree(source, ours, theirs, 0.5)
        theirs = call(
            *clouds, REACH, ours.matrix, estimation, peer.ICPConvergenceCriteria(0, 0, 1)
        ).transformation
    assert_agree(source, ours, theirs, 0.2)


@pytest.mark.parametrize("library", ["pycpd", "probreg.cpd"])
def test_cpd(library):
    peer, (source, target) = pytest.importorskip(library, exc_type=ImportError), pair(300)
    if library == "pycpd":
        scale, turn, shift = peer.RigidRegistration(X=target, Y=source, w=0.1, tolerance=1e-9).register()[1]
        theirs = sc.Linear.from_parts(scale * turn.T, shift)
    else:
        found = peer.registration_cpd(source, target, w=0.1, maxiter=200, tol=1e-9).transformation
        theirs = sc.Linear.from_parts(found.scale * found.rot, found.t)
    ours = sc.register(source, target, model="similarity", method=sc.CPD(outliers=0.1, by_volume=False))
    assert_agree(source, ours, theirs, 0.2)


def test_affine_cpd_with_pycpd():
    pycpd, (source, target) = pytest.importorskip("pycpd"), pair(400)
    linear, shift = pycpd.AffineRegistration(X=target, Y=source, w=0.1, tolerance=1e-9).register()[1]
    ours = sc.register(source, target, model="affine", method=sc.CPD(outliers=0.1, by_volume=False))
    assert_agree(source, ours, sc.Linear.from_parts(linear.T, shift), 0.3)


def test_filterreg_with_probreg():
    peer, (source, target) = pytest.importorskip("probreg.filterreg", exc_type=ImportError), pair(1000)
    found = peer.registration_filterreg(source, target, w=0.1, update_sigma2=True, maxiter=60, tol=0)
    theirs = sc.Linear.from_parts(found.transformation.rot, found.transformation.t)
    ours = sc.register(source, target, method="filterreg")
    assert_agree(source, ours, theirs, 0.8)  # its lattice only approximates the sums, which adds to its error
    assert rmse(source, ours, TRUTH) < rmse(source, theirs, TRUTH)
    assert ours.history[-1] == pytest.approx(found.sigma2**0.5, rel=0.05)


@pytest.mark.parametrize("method", [sc.GMM, sc.KernelCorrelation])
def test_the_l2_optimum_with_probreg(method):
    costs = pytest.importorskip("probreg.cost_functions", exc_type=ImportError)
    from scipy.optimize import minimize

    (source, target), sigma, peer = pair(300), 0.06, costs.RigidCostFunction()
    # At a tenth of the size, probreg sums directly and not by its slower approximation.
    mixtures = source / 10, np.full(300, 1e-4), target / 10, np.full(300, 1e-4), sigma / 10
    found = peer.to_transformation(
        minimize(lambda pose: peer(pose, *mixtures)[0], peer.initial(), tol=1e-3).x
    )
    ours = sc.register(source, target, method=method(sigma=sigma, final_sigma=sigma), init=np.eye(4))
    assert_agree(source, ours, sc.Linear.from_parts(found.rot, 10 * found.t), 0.3)


def test_least_squares_and_ransac_with_open3d(open3d):
    peer, source = open3d.pipelines.registration, made_up_shape(300)
    target = TRUTH(source) + np.random.default_rng(0).normal(0, 0.005, source.shape)
    rows = open3d.utility.Vector2iVector(np.arange(300).repeat(2).reshape(-1, 2))
    estimation = peer.TransformationEstimationPointToPoint(with_scaling=True)
    theirs = estimation.compute_transformation(as_open3d(open3d, source), as_open3d(open3d, target), rows)
    assert np.allclose(sc.fit(source, target, model="similarity").matrix, theirs, atol=1e-12)
    target[100:] = 3 + np.random.default_rng(1).normal(size=(200, 3))
    open3d.utility.random.seed(0)
    clouds = as_open3d(open3d, source), as_open3d(open3d, target)
    theirs = peer.registration_ransac_based_on_correspondence(*clouds, rows, 0.05).transformation
    inliers = np.linalg.norm(sc.Linear(theirs)(source) - target, axis=1) < 0.05
    assert np.count_nonzero(sc.fit(source, target, "ransac", noise_bound=0.05).inliers != inliers) <= 2


def test_fgr_with_open3d_on_the_same_matches(open3d):
    from sinkhorn_cpd.models.rigid import Rigid
    from sinkhorn_cpd.solvers.pairs import Pairs

    peer, source = open3d.pipelines.registration, made_up_shape(400)
    target = TRUTH(source) + np.random.default_rng(0).normal(0, 0.01, source.shape)
    target[150:] = np.random.default_rng(1).permutation(target[150:])
    rows = open3d.utility.Vector2iVector(np.arange(400).repeat(2).reshape(-1, 2))
    option = peer.FastGlobalRegistrationOption(
        use_absolute_scale=True,
        decrease_mu=True,
        maximum_correspondence_distance=0.05**2,
        iteration_number=128,
    )
    open3d.utility.random.seed(0)
    theirs = peer.registration_fgr_based_on_correspondence(
        as_open3d(open3d, source), as_open3d(open3d, target), rows, option
    )
    ours = (
        sc.FGR().fit(Pairs(source, target, np.ones(400), "rigid", Rigid(), sc.Linear.identity(3)), 0.05).pose
    )
    assert_agree(source, ours, theirs.transformation, 1)  # each draws its own tuples
