-- A lending library: screens whose cost would grow with the data under a plain plan. $SIZE is the number of loans.
CREATE TABLE branches (id INTEGER PRIMARY KEY, town TEXT NOT NULL);
CREATE TABLE subjects (id INTEGER PRIMARY KEY, broader INTEGER, code TEXT NOT NULL UNIQUE);
CREATE TABLE renamed (id INTEGER PRIMARY KEY, subject INTEGER NOT NULL);
CREATE TABLE books (id INTEGER PRIMARY KEY, subject INTEGER NOT NULL, is_lost INTEGER NOT NULL, bought INTEGER NOT NULL, price INTEGER NOT NULL);
CREATE TABLE loans (id INTEGER PRIMARY KEY, branch INTEGER NOT NULL, book INTEGER NOT NULL, day INTEGER NOT NULL, fine INTEGER NOT NULL);
CREATE TEMP TABLE numbers AS WITH RECURSIVE up(x) AS (VALUES (0) UNION ALL SELECT x + 1 FROM up LIMIT $SIZE) SELECT x FROM up;
INSERT INTO branches SELECT x, 'town ' || x FROM numbers LIMIT 8;
INSERT INTO subjects SELECT x, nullif(x - x % 6, x), format('%02d', x / 6) || iif(x % 6, '.' || (x % 6), '') FROM numbers LIMIT 60;
INSERT INTO renamed SELECT id, id FROM subjects;
INSERT INTO books SELECT x, x % 60, x % 11 = 0, x, x % 40 FROM numbers LIMIT $SIZE / 4;
INSERT INTO loans SELECT x, x % 8, x / 4, x, x % 13 FROM numbers;
CREATE INDEX subjects_by_broader ON subjects (broader);
CREATE INDEX renamed_by_subject ON renamed (subject);
CREATE INDEX books_by_subject ON books (subject);
CREATE INDEX loans_by_branch ON loans (branch, day);
CREATE INDEX loans_by_book ON loans (book);
CREATE VIEW shelved AS SELECT b.id, b.bought, b.price, iif(b.is_lost, NULL, r.subject) AS subject FROM books b LEFT JOIN renamed r ON r.id = b.subject;

-- shape last-of-each
SELECT town, book FROM loans l JOIN branches b ON b.id = l.branch WHERE day = (SELECT max(day) FROM loans WHERE branch = b.id)
-- write
INSERT INTO loans VALUES (NULL, :i % 8, :i, 9000000 + :i, 0)
-- shape sorted-arms {"n": 4, "params": ":k AS branch"}
SELECT * FROM (SELECT book, day FROM loans WHERE branch = :branch AND fine > 10 ORDER BY fine DESC, day)
UNION ALL SELECT * FROM (SELECT book, day FROM loans WHERE branch = :branch AND fine = 0 ORDER BY day DESC)
-- write
INSERT INTO loans VALUES (NULL, :i % 4, :i, 9000000 + :i, 0)
-- shape long-list {"n": 4, "params": ":k AS branch"}
SELECT b.id, price FROM (SELECT book FROM loans WHERE branch = :branch ORDER BY day DESC LIMIT 900) JOIN books b ON b.id = book
-- write
INSERT INTO loans VALUES (NULL, :i % 4, :i, 9000000 + :i, 0)
-- shape totals-by-prefix {"limit": 4}
SELECT code, (SELECT sum(price) FROM books WHERE subject IN (SELECT id FROM subjects WHERE code GLOB s.code || '*')) FROM subjects s
-- write
UPDATE books SET price = price + 1 WHERE id = :i
-- shape tree-with-totals
WITH RECURSIVE below(id, level) AS (SELECT id, 1 FROM subjects WHERE broader ISNULL UNION ALL SELECT s.id, level + 1 FROM below JOIN subjects s ON broader = below.id)
SELECT id, level, (SELECT sum(fine) FROM loans WHERE branch = below.id) FROM below ORDER BY id
-- write
UPDATE loans SET fine = fine + 1 WHERE id = :i
-- shape counts-through-view {"limit": 4}
SELECT code, count(b.id) FROM subjects s LEFT JOIN shelved b ON b.subject = s.id GROUP BY s.id
-- write
INSERT INTO books VALUES (NULL, :i % 60, 0, 9000000 + :i, 9)
-- shape running-sum-on-view {"limit": 4}
SELECT id, sum(price) OVER (ORDER BY bought, id) FROM shelved ORDER BY bought, id
-- write
INSERT INTO books VALUES (NULL, :i % 60, 0, 9000000 + :i, 9)
-- shape best-of-groups {"limit": 4}
WITH fines AS (SELECT branch, sum(fine) AS due FROM loans GROUP BY branch)
SELECT town, due FROM branches JOIN fines ON branch = id WHERE due = (SELECT max(due) FROM fines)
-- write
INSERT INTO loans VALUES (NULL, :i % 8, 1, 9000000 + :i, 100 * :i)
