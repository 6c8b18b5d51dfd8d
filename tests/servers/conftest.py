import pytest

from tests.scripted_model import ScriptedModel
from tests.servers.lab import shop_model


@pytest.fixture
def model():
    with ScriptedModel(shop_model) as model:
        yield model
