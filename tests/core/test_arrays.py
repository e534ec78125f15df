import numpy as np
import pytest

from stages.core.runtime import arrays
from stages.core.storage.hashing import STRIDE, mix

LISTS = [[4, 1], [], [7], [], [2, 2, 9]]


def test_lists_end_to_end():
    starts = arrays.starts_of([len(each) for each in LISTS])
    values = np.array([value for each in LISTS for value in each])
    assert starts.tolist() == [0, 2, 2, 3, 3, 6]
    assert arrays.owners_of(starts).tolist() == [0, 0, 2, 4, 4, 4]
    for chosen in ([4, 1, 0, 4], [1], []):
        new_starts, places = arrays.take_lists(starts, np.array(chosen, int))
        taken = np.split(values[places], new_starts[1:])[:-1]
        assert [each.tolist() for each in taken] == [LISTS[each] for each in chosen]


@pytest.mark.parametrize("values", [[], [-1], [3, -1, 3, 8, -1, 3]])
def test_distinct_values_and_their_rows(values):
    keys, distinct = np.array(values, int), sorted(set(values))
    assert arrays.sorted_distinct(keys).tolist() == distinct
    assert [rows.tolist() for rows in arrays.equal_rows(keys)] == [
        [row for row, value in enumerate(values) if value == key] for key in distinct
    ]


def test_lookups_in_a_sorted_array():
    ordered = np.array([2, 5, 5, 9])
    places, found = arrays.find(ordered, np.array([9, 1, 5, 10]))
    assert (found.tolist(), places[found].tolist()) == ([True, False, True, False], [3, 1])
    assert ordered[arrays.between(ordered, 5, 9)].tolist() == [5, 5]


def test_mix_gives_splitmix64s_sequence_from_the_seed_0():
    states = np.arange(2, dtype=np.uint64) * STRIDE
    assert mix(states).tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]
