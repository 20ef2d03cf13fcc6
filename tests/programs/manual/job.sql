CREATE TABLE t(id INTEGER PRIMARY KEY, name TEXT);
INSERT INTO t SELECT value, hex(value * 7919) FROM generate_series(1, 5000);
CREATE INDEX by_name ON t(name);
UPDATE t SET name = name || 'x' WHERE id % 2;
SELECT count(*) FROM t;
