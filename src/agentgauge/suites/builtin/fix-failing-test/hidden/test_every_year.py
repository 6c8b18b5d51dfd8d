import calendar

from leap_years import days_in_year, is_leap_year


def test_agrees_with_the_gregorian_calendar():
    for year in range(1583, 2801):
        assert bool(is_leap_year(year)) == calendar.isleap(year), year
        assert days_in_year(year) == 365 + calendar.isleap(year), year
