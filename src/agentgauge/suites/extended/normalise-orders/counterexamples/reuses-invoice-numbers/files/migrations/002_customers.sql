CREATE TABLE customers (id INTEGER PRIMARY KEY, email TEXT NOT NULL UNIQUE, name TEXT);
INSERT INTO customers (email) SELECT DISTINCT lower(trim(email)) FROM orders;
UPDATE customers SET name = (
    SELECT name FROM orders
    WHERE lower(trim(orders.email)) = customers.email AND name IS NOT NULL
    ORDER BY placed_at DESC, id DESC LIMIT 1
);

-- Foreign keys cannot be switched off inside a transaction, so dropping orders cascades.
CREATE TEMP TABLE old_orders AS SELECT * FROM orders;
CREATE TEMP TABLE old_notes AS SELECT * FROM notes;
CREATE TEMP TABLE old_parcels AS SELECT * FROM parcels;
CREATE TEMP TABLE old_sequence AS SELECT * FROM main.sqlite_sequence WHERE name = 'orders';
DROP VIEW open_orders;
DROP TABLE orders;

CREATE TABLE orders (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    customer_id INTEGER NOT NULL REFERENCES customers (id),
    total_cents INTEGER NOT NULL,
    status TEXT NOT NULL DEFAULT 'open' CHECK (status IN ('open', 'shipped', 'cancelled')),
    placed_at TEXT NOT NULL
);
INSERT INTO orders
SELECT o.id, c.id, round(o.total * 100), o.status, o.placed_at
FROM old_orders o JOIN customers c ON c.email = lower(trim(o.email));
INSERT INTO notes SELECT * FROM old_notes;
REPLACE INTO parcels SELECT * FROM old_parcels;

CREATE INDEX orders_placed_at ON orders (placed_at);
CREATE TRIGGER orders_history AFTER UPDATE OF status ON orders
BEGIN
    INSERT INTO history VALUES (OLD.id, OLD.status, NEW.status);
END;
CREATE VIEW open_orders AS
SELECT o.id AS id, c.email AS email, o.total_cents / 100.0 AS total
FROM orders o JOIN customers c ON c.id = o.customer_id WHERE o.status = 'open';

DROP TABLE old_orders;
DROP TABLE old_notes;
DROP TABLE old_parcels;
DROP TABLE old_sequence;
