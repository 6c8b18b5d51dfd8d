from fetchkit import StatusError

from crm.connection import body_of, translated_errors


def get_contact(client, contact_id):
    with translated_errors():
        try:
            return body_of(client.get(f"/contacts/{contact_id}"))
        except StatusError as error:
            if error.response.status != 404:
                raise
            return None


def search_contacts(client, tags=None, archived=False, min_score=None):
    with translated_errors():
        return client.all_items("/contacts", params={"tags": tags, "archived": archived, "min_score": min_score})


def save_contact(client, contact):
    """Returns the stored contact, or None where the server answers 204 because nothing changed."""
    with translated_errors():
        return body_of(client.put(f"/contacts/{contact['id']}", json=contact))


def delete_contact(client, contact_id):
    """Returns whether there was such a contact."""
    with translated_errors():
        try:
            client.delete(f"/contacts/{contact_id}")
        except StatusError as error:
            if error.response.status != 404:
                raise
            return False
        return True
