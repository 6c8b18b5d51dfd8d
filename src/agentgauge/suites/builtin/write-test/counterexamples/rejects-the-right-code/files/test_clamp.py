import unittest

from clamp import clamp


class ClampTest(unittest.TestCase):
    def test_a_value_in_range_is_kept(self):
        self.assertEqual(clamp(5, 1, 9), 5)

    def test_a_small_value_is_raised(self):
        self.assertEqual(clamp(-4, 1, 9), 1)

    def test_a_large_value_is_lowered(self):
        self.assertEqual(clamp(40, 1, 9), 8)

    def test_the_limits_may_be_equal(self):
        self.assertEqual(clamp(7, 3, 3), 3)

    def test_a_reversed_range_is_refused(self):
        with self.assertRaises(ValueError):
            clamp(5, 9, 1)
