import sqlite3

import nofluke


def fresh(case):
    db = sqlite3.connect(":memory:")
    db.execute("CREATE TABLE orders (id, state)")
    db.execute("INSERT INTO orders VALUES ('A7', 'open'), ('B2', 'open')")
    yield db
    db.close()


def cancel(order):
    nofluke.current().fixture.execute("UPDATE orders SET state = 'cancelled' WHERE id = ?", [order])
    return "Done."


def dump(db):
    return dict(db.execute("SELECT id, state FROM orders"))
