from datetime import datetime, timedelta

import pytest

from parking import fee

MONDAY, SATURDAY = datetime(2024, 6, 3), datetime(2024, 6, 8)


def cost(day, at, minutes, **driver):
    entered = day + timedelta(hours=at)
    return fee(entered, entered + timedelta(minutes=minutes), **driver)


def test_the_free_period_is_back_to_15_minutes():
    assert [cost(MONDAY, 9, minutes) for minutes in (0, 15, 15.1, 30)] == [0, 0, 250, 250]


def test_electric_cars_keep_30_minutes_but_lose_their_hours():
    assert [cost(MONDAY, 9, minutes, electric=True) for minutes in (30, 31, 121)] == [0, 250, 750]


def test_each_hour_that_has_begun_counts():
    assert [cost(MONDAY, 9.5, minutes) for minutes in (60, 60.1, 180)] == [250, 500, 750]


def test_night_hours():
    assert [cost(MONDAY, at, 120) for at in (18.9, 19, 20, 4.5, 5)] == [500, 350, 200, 200, 350]


def test_the_cap_is_for_each_24_hours_from_entering():
    assert [cost(MONDAY, 9, hours * 60) for hours in (8, 24, 25, 48)] == [1800, 1800, 2050, 3600]


def test_sunday_hours_are_free():
    assert [cost(SATURDAY, 22.5, 240), cost(SATURDAY, 47.5, 120), cost(SATURDAY, 19, 30 * 60)] == [200, 100, 750]


def test_residents():
    assert [cost(MONDAY, 9, hours * 60, resident=True) for hours in (1, 10)] == [170, 1260]
    assert [cost(MONDAY, 21, hours * 60, resident=True) for hours in (7, 9)] == [490, 630]
    assert cost(MONDAY, 9, 25, resident=True, electric=True) == 0


def test_leaving_before_entering():
    with pytest.raises(ValueError):
        cost(MONDAY, 9, -1)
