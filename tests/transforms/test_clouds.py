import numpy as np

import sinkhorn_cpd as sc


def test_normals_stay_square_to_a_sheared_surface():
    rng = np.random.default_rng(0)
    points, along = rng.normal(size=(2, 20, 3))
    normals = np.cross(along, rng.normal(size=(20, 3)))
    shear = sc.Linear.from_parts(np.eye(3) + rng.normal(0, 0.3, (3, 3)), np.ones(3))
    moved = shear(sc.Cloud(points, {"normals": normals, "heat": points[:, 0]}))
    turned = moved.attributes["normals"]
    np.testing.assert_allclose(np.einsum("ij,ij->i", turned, along @ shear.linear.T), 0, atol=1e-12)
    np.testing.assert_allclose(np.linalg.norm(turned, axis=1), np.linalg.norm(normals, axis=1))
    np.testing.assert_array_equal(moved.attributes["heat"], points[:, 0])


def test_a_plan_transform_leaves_heights_alone():
    turn = sc.Linear.from_parts(np.array([[0.0, -1], [1, 0]]), np.array([10.0, 0]))
    moved = turn(sc.Cloud([[1, 2, 3]], {"nx": np.ones(1), "ny": np.zeros(1), "nz": np.ones(1)}))
    assert moved.points.tolist() == [[8, 1, 3]]
    np.testing.assert_allclose(list(moved.attributes.values()), [[0], [1], [1]], atol=1e-15)
