import numpy as np

from hcci.data.cycles import cycle_period, cycles_since

BAD = np.array([False, True, False, False, True])


def test_a_cycle_is_two_turns():
    assert cycle_period(3000) == 0.04


def test_cycles_are_counted_from_the_latest_bad_one():
    assert cycles_since(BAD).tolist() == [np.inf, 0, 1, 2, 0]


def test_lost_cycles_and_an_earlier_block_count_too():
    assert cycles_since(BAD, np.array([10, 11, 15, 16, 17]), last_bad=7).tolist() == [3, 0, 4, 5, 0]
