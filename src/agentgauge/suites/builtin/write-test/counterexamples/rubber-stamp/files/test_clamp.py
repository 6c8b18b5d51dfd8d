from clamp import clamp


def test_clamp_exists():
    assert callable(clamp)
