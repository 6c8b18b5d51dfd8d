import pytest

import averages


@pytest.mark.parametrize(
    ("values", "middle"),
    [([7], 7), ([9, 1, 4], 4), ([8, 1, 30, 3], 5.5), ([-2, -9], -5.5), ([2, 50, 2, 10, 9], 9)],
)
def test_median(values, middle):
    assert averages.median(values) == middle


def test_an_empty_list_is_refused():
    for average in (averages.median, averages.mean):
        with pytest.raises(ValueError):
            average([])


def test_the_callers_list_keeps_its_order():
    values = [3, 1, 2]
    averages.median(values)
    assert values == [3, 1, 2]


def test_mean_still_works():
    assert averages.mean([1, 2, 9]) == 4
