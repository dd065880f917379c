"""The paper's algorithm and the Gaussian sums, written directly on dense float64 matrices."""

import numpy as np
from scipy.spatial.distance import cdist


class DenseBackend:
    def load(self, points):
        return points

    def sums(self, queries, references, weights, sigma, reach):
        return self.moments(queries, references, weights, sigma, reach)[0]

    def scalings(self, queries, references, weights, sigma, reach, counts, floor, power, uniform=0.0):
        sums = self.sums(queries, references, weights, sigma, reach)
        return counts / (np.maximum(sums, floor) + uniform) ** power, sums

    def moments(self, queries, references, weights, sigma, reach):
        squares = cdist(queries, references, "sqeuclidean")
        kernel = np.exp(-squares / (2 * sigma**2)) * (squares < reach**2) * weights
        sums = kernel.sum(axis=1)
        kernel /= np.where(sums > 0, sums, 1)[:, None]
        means = np.where(sums[:, None] > 0, kernel @ references, queries)
        return sums, means, (kernel * cdist(means, references, "sqeuclidean")).sum(axis=1)


def dense_sinkhorn_cpd(y, x, tau_x=1.0, tau_y=1.0, L=20, max_iter=50, tol=1e-5):
    (m, d), n = y.shape, len(x)
    rotation, shift = np.eye(d), x.mean(axis=0) - y.mean(axis=0)
    history, last = [cdist(y, x, "sqeuclidean").mean() / d], np.inf
    squares = cdist(y + shift, x, "sqeuclidean")
    for _ in range(max_iter):
        plan = np.exp(squares / (-2 * history[-1]) - d / 2 * np.log(2 * np.pi * history[-1]))
        v = np.ones(n)
        for _ in range(L):
            u = (1 / m / np.maximum(plan @ v, 1e-12)) ** (tau_y / (tau_y + 1))
            v = (1 / n / np.maximum(u @ plan, 1e-12)) ** (tau_x / (tau_x + 1))
        plan *= u[:, None]
        plan *= v
        rows, columns = plan.sum(axis=1), plan.sum(axis=0)
        objective = rows @ np.log(u) + columns @ np.log(v) - rows.sum()
        if abs(objective - last) < tol:
            break
        last = objective
        mean_y, mean_x = rows @ y / rows.sum(), columns @ x / rows.sum()
        left, _, right = np.linalg.svd((plan @ (x - mean_x)).T @ (y - mean_y))
        left[:, -1] *= np.linalg.det(left @ right)
        rotation = left @ right
        shift = mean_x - rotation @ mean_y
        squares = cdist(y @ rotation.T + shift, x, "sqeuclidean")
        history.append(np.vdot(plan, squares) / (d * rows.sum()))
    return rotation, shift, history
