import base64
import json

from helpdesk.errors import BadRequest


def encode(order, value, ticket_id):
    return base64.urlsafe_b64encode(json.dumps([order, value, ticket_id]).encode()).decode()


def decode(cursor, order):
    try:
        made_for, value, ticket_id = json.loads(base64.urlsafe_b64decode(cursor))
    except (ValueError, TypeError):
        raise BadRequest("malformed cursor") from None
    if made_for != order:
        raise BadRequest("the cursor is for another order")
    return value, ticket_id
