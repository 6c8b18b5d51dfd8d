from limiter import Limiter


def test_allows_then_refuses():
    limiter = Limiter(2, 1, lambda: 0)
    assert limiter.acquire("a") == 0
    assert limiter.acquire("a") == 0
    assert limiter.acquire("a") > 0
