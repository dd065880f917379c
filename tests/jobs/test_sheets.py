import csv

import pytest

from sinkhorn_cpd.jobs.sheets import cell_text, csv_line


@pytest.mark.parametrize(
    "text", ["=1+1.ply", "+a", "-a", "@a", "\t=a", "007", "1.e57", "3-4", "MARCH1", "1-Jan", "true", "'a"]
)
def test_text_that_a_spreadsheet_would_change_is_marked(text):
    [[cell]] = csv.reader([csv_line([text])])
    assert cell == "'" + text
    assert cell_text(cell) == text


def test_ordinary_names_and_numbers_are_left_alone():
    line = csv_line(["001.ply", 'a;b,"c".ply', "marble.ply", -1.5, 3, float("nan")])
    assert line == '"001.ply","a;b,""c"".ply","marble.ply",-1.5,3,""\n'
