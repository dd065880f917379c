import os
from pathlib import Path

import pytest

DATA = Path(os.environ.get("SCPD_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data():
    """The folder of research data sets, which cannot ship with the project."""
    if not DATA.is_dir():
        pytest.skip("the research data sets are absent; point SCPD_TEST_DATA at them")
    return DATA
