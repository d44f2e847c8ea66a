from iofleet.db.pool import Connection


def announce(db: Connection, campaign_id: str) -> None:
    """Call it in the transaction that ends the campaign."""
