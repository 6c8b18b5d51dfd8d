"""The guide for agents that call APIs."""

from tests.guides.following import follow
from tests.proxy.outside import Api, as_json, new_id


def test_an_agent_is_recorded_mocked_and_replayed(project):
    with Api(lambda _: as_json({"state": "lost", "value": 40, "request": new_id("req")})) as carrier:
        project.env["CARRIER_URL"] = carrier.origin
        ran, shown, gated, _, changed = follow(project, "docs/guides/http.md")
    assert "5/5 passed" in ran and "(proxy: mock)" in shown and "PASS" in gated
    assert f"+ GET {carrier.origin}/parcels/1002" in changed
    assert len(carrier.requests) == 5
