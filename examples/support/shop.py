"""The shop's back end: a SQLite database of its own for each trial, and the tools that use it."""

import sqlite3
from contextlib import closing

import nofluke

ORDERS = [("1001", "kettle", "open"), ("1002", "lamp", "open"), ("1003", "rug", "shipped")]


def database(case):
    """The suite's `fixture`."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE TABLE orders (id TEXT PRIMARY KEY, item TEXT, status TEXT)")
        db.executemany("INSERT INTO orders VALUES (?, ?, ?)", ORDERS)
        yield db


def statuses(db):
    """The suite's `state`: what the checks see of the database once the conversation is over."""
    return dict(db.execute("SELECT item, status FROM orders"))


@nofluke.tool
def find_order(order):
    db = nofluke.current().fixture
    row = db.execute("SELECT item, status FROM orders WHERE id = ?", (order,)).fetchone()
    return row and {"item": row[0], "status": row[1]}


@nofluke.tool
def cancel_order(order):
    db = nofluke.current().fixture
    return db.execute("UPDATE orders SET status = 'cancelled' WHERE id = ?", (order,)).rowcount == 1
