import unittest

from limiter import Limiter


class LimiterTest(unittest.TestCase):
    def setUp(self):
        self.now = 100
        self.limiter = Limiter(4, 2, lambda: self.now)
        self.assertEqual(self.limiter.acquire("a", 4), 0)

    def test_impossible_costs(self):
        self.assertRaises(ValueError, self.limiter.acquire, "b", 0)
        self.assertRaises(ValueError, self.limiter.acquire, "b", 4.5)

    def test_a_refusal_takes_nothing_and_gives_the_wait(self):
        self.now = 100.75
        self.assertEqual(self.limiter.acquire("a", 2), 0.25)
        self.assertEqual(self.limiter.acquire("a"), 0)
        self.assertEqual(self.limiter.acquire("a"), 0.25)

    def test_a_bucket_does_not_overfill(self):
        self.now = 200
        self.assertEqual(self.limiter.acquire("a", 4), 0)
        self.assertEqual(self.limiter.acquire("a"), 0.5)

    def test_a_clock_that_jumps_back(self):
        for self.now in (90, 100):
            self.assertEqual(self.limiter.acquire("a"), 0.5)

    def test_reset_fills_one_bucket(self):
        self.limiter.reset("b")
        self.assertEqual(self.limiter.acquire("a"), 0.5)
        self.limiter.reset("a")
        self.assertEqual(self.limiter.acquire("a", 4), 0)
