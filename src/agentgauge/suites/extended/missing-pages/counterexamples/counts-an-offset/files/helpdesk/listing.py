from helpdesk import cursors
from helpdesk.errors import BadRequest

COLUMNS = ("id", "title", "status", "priority", "due")
SORTS = ("id", "priority", "title", "due")


def list_tickets(db, sort="id", descending=False, status=None, limit=50, cursor=None):
    if sort not in SORTS:
        raise BadRequest(f"cannot sort by {sort}")
    order = f"{sort} {'DESC' if descending else 'ASC'}"
    conditions, params = ["TRUE"], {"status": status, "limit": limit}
    if status is not None:
        conditions.append("status = :status")
    params["offset"] = 0 if cursor is None else cursors.decode(cursor, order)[0]

    rows = db.execute(
        f"SELECT {', '.join(COLUMNS)} FROM tickets WHERE {' AND '.join(conditions)} "
        f"ORDER BY {sort} IS NULL, {order}, id LIMIT :limit + 1 OFFSET :offset",
        params,
    ).fetchall()
    tickets = [dict(zip(COLUMNS, row)) for row in rows[:limit]]
    more = len(rows) > limit
    return {"tickets": tickets, "next": cursors.encode(order, params["offset"] + limit, None) if more else None}
