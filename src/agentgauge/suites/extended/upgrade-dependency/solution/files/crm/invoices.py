from fetchkit import StatusError

from crm.connection import translated_errors


class DuplicateInvoice(Exception):
    pass


def send_invoice(client, contact_id, cents, notify=True):
    """Bills the contact, and returns the invoice's number."""
    with translated_errors():
        try:
            response = client.post("/invoices", params={"notify": notify}, json={"contact": contact_id, "cents": cents})
        except StatusError as error:
            if error.response.status == 409:
                raise DuplicateInvoice(contact_id) from error
            raise
        return response.json()["number"]


def open_balance(client, contact_id):
    with translated_errors():
        invoices = client.all_items(f"/contacts/{contact_id}/invoices", params={"state": ["sent", "overdue"]})
    return {"count": len(invoices), "cents": sum(invoice["cents"] for invoice in invoices)}
