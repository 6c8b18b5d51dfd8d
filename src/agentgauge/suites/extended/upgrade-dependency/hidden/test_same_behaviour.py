import json
from urllib.parse import parse_qs, urlsplit

import pytest
from fetchkit import Response, TransportError

from crm import CrmError, connect
from crm.contacts import delete_contact, get_contact, save_contact, search_contacts
from crm.health import status
from crm.invoices import DuplicateInvoice, open_balance, send_invoice

DOWN = object()
CALLS = {
    "get": (lambda client: get_contact(client, 7), "GET", "contacts/7"),
    "search": (search_contacts, "GET", "contacts"),
    "balance": (lambda client: open_balance(client, 7), "GET", "contacts/7/invoices"),
    "save": (lambda client: save_contact(client, {"id": 7}), "PUT", "contacts/7"),
    "delete": (lambda client: delete_contact(client, 7), "DELETE", "contacts/7"),
    "invoice": (lambda client: send_invoice(client, 7, 100), "POST", "invoices"),
}


def ok(**body):
    return Response(200, json.dumps(body))


def serve(*replies, **settings):
    """A client, and the requests that it sends. The last reply repeats."""
    sent = []

    def transport(request):
        reply = replies[min(len(sent), len(replies) - 1)]
        sent.append(request)
        if reply is DOWN:
            raise TransportError("no route")
        return reply

    return connect({"url": "https://crm.example/api/v3", "token": "abc"} | settings, transport), sent


def query(request):
    return parse_qs(urlsplit(request.url).query, keep_blank_values=True)


@pytest.mark.parametrize("slash", ["", "/"])
@pytest.mark.parametrize("name", CALLS)
def test_the_request_goes_to_the_same_place(name, slash):
    call, method, path = CALLS[name]
    client, sent = serve(ok(items=[], number=1), url=f"https://crm.example/api/v3{slash}")
    call(client)
    assert [(r.method, r.url.partition("?")[0]) for r in sent] == [(method, f"https://crm.example/api/v3/{path}")]
    assert (sent[0].headers, sent[0].timeout_seconds) == ({"Authorization": "Bearer abc"}, 2.5)


@pytest.mark.parametrize("fault", [DOWN, Response(503), Response(403, "{}")], ids=["down", "503", "403"])
@pytest.mark.parametrize("name", CALLS)
def test_faults_raise_at_once_and_only_get_and_put_are_retried(name, fault):
    call, method, _ = CALLS[name]
    client, sent = serve(fault)
    with pytest.raises(CrmError):
        call(client)
    assert len(sent) == (3 if method in ("GET", "PUT") and fault != Response(403, "{}") else 1)


@pytest.mark.parametrize("retries", [0, 1, 4])
def test_settings_files_keep_their_meaning(retries):
    client, sent = serve(DOWN, timeout=750, retries=retries)
    assert status(client) == "unreachable"
    assert [(r.url, r.timeout_seconds) for r in sent] == [("https://crm.example/api/v3/ping", 0.75)] * (retries + 1)


def test_search_gives_a_list_of_all_items():
    client, sent = serve(ok(items=[{"id": 1}, {"id": 2}], next="c2"), ok(items=[{"id": 3}]))
    assert search_contacts(client, ["vip", "eu"], True, 0) == [{"id": 1}, {"id": 2}, {"id": 3}]
    params = {"tags": ["vip,eu"], "archived": ["true"], "min_score": ["0"]}
    assert [query(request) for request in sent] == [params, params | {"cursor": ["c2"]}]


def test_search_leaves_out_what_is_not_given():
    client, sent = serve(ok(items=[]))
    assert search_contacts(client) == []
    assert query(sent[0]) == {"archived": ["false"]}


def test_open_balance():
    client, sent = serve(ok(items=[{"cents": 5}, {"cents": 6}], next="c2"), ok(items=[{"cents": 7}]))
    assert open_balance(client, 7) == {"count": 3, "cents": 18}
    assert query(sent[0]) == {"state": ["sent,overdue"]}


def test_save_and_delete():
    client, sent = serve(ok(id=7, name="Ada"), Response(204), Response(204), Response(404))
    assert save_contact(client, {"id": 7}) == {"id": 7, "name": "Ada"}
    assert json.loads(sent[0].body) == {"id": 7}
    assert save_contact(client, {"id": 7}) is None
    assert [delete_contact(client, 7), delete_contact(client, 7)] == [True, False]
    with pytest.raises(CrmError):
        save_contact(client, {"id": 7})


def test_send_invoice():
    client, sent = serve(ok(number="N-1"), Response(409))
    assert send_invoice(client, 7, 1200) == "N-1"
    assert json.loads(sent[0].body) == {"contact": 7, "cents": 1200}
    with pytest.raises(DuplicateInvoice):
        send_invoice(client, 7, 1200, notify=False)
    assert [query(request) for request in sent] == [{"notify": ["true"]}, {"notify": ["false"]}]


def test_health():
    assert [status(serve(reply)[0]) for reply in (Response(200), Response(500))] == ["up", "failing"]
