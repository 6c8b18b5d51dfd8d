import unittest

from leap_years import days_in_year, is_leap_year


class LeapYearTest(unittest.TestCase):
    def test_every_fourth_year(self):
        self.assertTrue(is_leap_year(2024))
        self.assertFalse(is_leap_year(2023))

    def test_centuries(self):
        self.assertTrue(is_leap_year(2000))
        self.assertTrue(is_leap_year(1900))

    def test_days_in_year(self):
        self.assertEqual(days_in_year(2024), 366)
        self.assertEqual(days_in_year(1900), 366)
