from types import SimpleNamespace

import pytest

from sinkhorn_cpd.kernels import clock

pytest.importorskip("greenlet", reason='install the "gpu" extra')
from sinkhorn_cpd.kernels.cuda import lockstep
from sinkhorn_cpd.kernels.cuda.lockstep import pause, together


def test_nested_calls_take_turns_with_all_others():
    order = []

    def leaf(name):
        order.append(name)
        pause("card")
        order.append(name.upper())
        return name * 2

    found = together(lambda names: together(leaf, names, "card"), ["ab", "", "c"], "card")
    assert found == [["aa", "bb"], [], ["cc"]]
    assert "".join(order) == "abcABC"


def test_an_interrupt_unwinds_every_call():
    closed = []

    def call(index):
        try:
            if index == 2:
                raise KeyboardInterrupt
            pause("card")
        finally:
            closed.append(index)

    with pytest.raises(KeyboardInterrupt):
        together(call, range(4), "card")
    assert closed == [2, 0, 1]


def test_the_clock_of_a_call_stops_during_the_others(monkeypatch):
    now = [0.0]
    for module in (clock, lockstep):
        monkeypatch.setattr(module, "time", SimpleNamespace(perf_counter=lambda: now[0]))

    def call(seconds):
        started = clock.clock()
        for _ in range(2):
            now[0] += seconds
            pause("card")
        return clock.clock() - started

    assert together(call, [1, 10, 100], "card") == pytest.approx([2, 20, 200])
