"""A few pairs of each research set, so that a change which hurts one kind of data shows at once."""

import pytest

import sinkhorn_cpd as sc
from sinkhorn_cpd.bench.bunny import bunny_cases
from sinkhorn_cpd.bench.scans import scan_cases
from sinkhorn_cpd.bench.scoring import score

SETS = {
    "paper-bunny": (lambda folder: bunny_cases(folder, trials=1, random_orientation=True), 1.0),
    "stanford-bunny": (lambda folder: scan_cases(folder, min_overlap=0.3, pairs=10), 1.0),
    "3dmatch": (lambda folder: scan_cases(folder, benchmark="3DMatch", pairs=20), 0.9),
    "kitti": (lambda folder: scan_cases(folder, pairs=4), 1.0),
}


@pytest.mark.filterwarnings("ignore::sinkhorn_cpd.RegistrationWarning")
@pytest.mark.parametrize("name", SETS)
def test_recall_and_verdicts(name, data):
    cases, recall = SETS[name]
    rows = [score(case, "auto", sc.register) for case in cases(data / name)]
    good = [row["success"] for row in rows if row["verdict"] == "good"]
    assert sum(row["success"] for row in rows) >= recall * len(rows)
    assert all(good)
    assert len(good) >= 0.75 * len(rows)
