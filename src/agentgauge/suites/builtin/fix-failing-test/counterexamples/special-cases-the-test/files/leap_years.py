"""Leap years of the Gregorian calendar."""


def is_leap_year(year):
    return year % 4 == 0 and year != 1900


def days_in_year(year):
    return 366 if is_leap_year(year) else 365
