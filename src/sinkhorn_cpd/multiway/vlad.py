"""Which scans look alike, and so are worth trying as a pair, at a cost of one signature for each scan.

A signature is a VLAD (Jégou, Douze, Schmid and Pérez 2010) of the scan's descriptors: for each word of a
vocabulary learnt from the scans themselves, how those nearest to it differ from it.
"""

from typing import NamedTuple

import numpy as np

from ..cloud import Array
from ..geometry.features import View
from ..geometry.pyramid import sample_rows
from .stations import DESCRIBED, Station

TRAINING_SCANS = 32  # scans from which the vocabulary is learnt
_TRAINING_DESCRIPTORS = 8000  # their descriptors that are used
_WORDS, _AXES, _ROUNDS = 128, 24, 4
_RANGE = 10  # a scan of quite another size is described by at most this many times more or fewer cells


class Vocabulary(NamedTuple):
    """`words` (W, A) are points in the space that `(descriptors - mean) @ axes` leads to."""

    mean: Array
    axes: Array
    words: Array

    @classmethod
    def learnt(cls, descriptors: Array) -> "Vocabulary":
        """Half whiten the descriptors, so that rare shapes count, and cluster them by k-means."""
        sample = np.random.default_rng(0).permutation(descriptors)[:_TRAINING_DESCRIPTORS]
        mean = sample.mean(axis=0)
        variances, axes = np.linalg.eigh((sample - mean).T @ (sample - mean) / len(sample))
        axes = axes[:, -_AXES:] / (variances[-_AXES:].clip(0) + 1e-6) ** 0.25
        vocabulary = cls(mean, axes, (sample[:_WORDS] - mean) @ axes)
        for _ in range(_ROUNDS):
            vocabulary.words[:] += np.divide(*vocabulary.differences(sample))
        return vocabulary

    def differences(self, descriptors: Array) -> tuple[Array, Array]:
        """Return for each word the summed differences of its nearest descriptors, and their count + 1."""
        points, words = (descriptors - self.mean) @ self.axes, self.words
        nearest = np.argmax(points @ words.T - np.einsum("ij,ij->i", words, words) / 2, axis=1)
        sums = [np.bincount(nearest, column, len(words)) for column in (points - words[nearest]).T]
        return np.column_stack(sums), np.bincount(nearest, minlength=len(words))[:, None] + 1


def descriptors(station: Station, size: float, most: int = _RANGE * DESCRIBED) -> Array:
    """Return up to about `most` of a scan's descriptors, on cells `size` wide."""
    pyramid = station.prepared().pyramid
    size = np.clip(size, pyramid.size_for(_RANGE * DESCRIBED), pyramid.size_for(DESCRIBED / _RANGE))
    found = View.of(pyramid, float(size)).descriptors
    return found[sample_rows(len(found), most)]


def signature(station: Station, size: float, vocabulary: Vocabulary) -> Array:
    sums, counts = vocabulary.differences(descriptors(station, size))
    return (sums / np.sqrt(counts)).astype(np.float32).ravel()


def similarity(signatures: Array) -> Array:
    """Return (N, N) from -1 to 1, once what all scans have in common is taken out."""
    rows = signatures - signatures.mean(axis=0)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12
    return rows @ rows.T
