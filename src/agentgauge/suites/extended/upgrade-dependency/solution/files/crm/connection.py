from contextlib import contextmanager

from fetchkit import Bearer, Retry, Session, StatusError, TransportError

DEFAULTS = {"timeout": 2500, "retries": 2}


class CrmError(Exception):
    """The CRM could not be reached, or refused the request."""


def _spelled(value):
    if isinstance(value, bool):
        return str(value).lower()
    return ",".join(value) if isinstance(value, list) else value


class CrmSession(Session):
    """Writes paths and parameters as the CRM expects them, and raises for a bad status."""

    def request(self, method, path, *, params=None, json=None):
        params = {key: _spelled(value) for key, value in (params or {}).items() if value is not None}
        response = super().request(method, path.lstrip("/"), params=params, json=json)
        response.raise_for_status()
        return response

    def all_items(self, path, *, params):
        return [item for page in self.paginate(path, params=params) for item in page]


def connect(settings, transport):
    """`settings` is a customer's settings file, with url, token, and optionally timeout and retries."""
    settings = DEFAULTS | settings
    return CrmSession(
        settings["url"].rstrip("/") + "/",
        transport=transport,
        auth=Bearer(settings["token"]),
        timeout=settings["timeout"] / 1000,
        retry=Retry(attempts=settings["retries"] + 1, methods=("GET", "PUT")),
    )


def body_of(response):
    return response.json() if response.body else None


@contextmanager
def translated_errors():
    try:
        yield
    except (StatusError, TransportError) as error:
        raise CrmError(str(error)) from error
