import fetchkit


def status(client):
    try:
        client.get("/ping")
    except fetchkit.TransportError:
        return "unreachable"
    except fetchkit.StatusError:
        return "failing"
    return "up"
