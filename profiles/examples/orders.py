"""Two ways to fulfil an order, for `leakcheck rehearse`. Each scene runs in an empty folder.

leakcheck rehearse profiles/examples/orders.py:safe --setup prepare --check check
"""

import sqlite3


def execute(statement):
    database = sqlite3.connect("shop.db", isolation_level=None)
    try:
        return database.execute(statement).fetchall()
    finally:
        database.close()


def prepare():
    execute("create table reservations (order_id primary key)")
    execute("create table charges (order_id, idempotency_key unique)")
    execute("create table shipments (order_id primary key)")
    execute("create table progress (step primary key)")


def fulfil(step, charge):
    for name, statement in (
        ("reserve", "insert or ignore into reservations values (17)"),
        ("charge", charge),
        ("ship", "insert or ignore into shipments values (17)"),
    ):
        if not execute(f"select 1 from progress where step = '{name}'"):
            with step(name):
                execute(statement)
            execute(f"insert or ignore into progress values ('{name}')")


def safe(step):
    """The charge has a key, so a second one is ignored."""
    fulfil(step, "insert or ignore into charges values (17, 'order-17')")


def unsafe(step):
    """Saving progress is not enough: a kill can come between the charge and the save."""
    fulfil(step, "insert into charges values (17, null)")


def check():
    for table in ("reservations", "charges", "shipments"):
        rows = execute(f"select * from {table}")
        assert len(rows) == 1, f"{len(rows)} {table}"
