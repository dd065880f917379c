import os
import subprocess
import sys

import pytest


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_output_in_a_narrow_encoding_spells_out_what_it_lacks(encoding):
    command = [sys.executable, "-m", "sinkhorn_cpd", "methods", "sinkhorn-cpd"]
    done = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": encoding}, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"tau" in done.stdout and b"\\u" not in done.stdout
