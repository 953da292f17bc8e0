-- The back end runs this at each start.
CREATE TABLE IF NOT EXISTS issues (
  id INTEGER PRIMARY KEY,
  title TEXT NOT NULL,
  author TEXT NOT NULL,
  is_private INTEGER NOT NULL DEFAULT 0,
  is_closed INTEGER NOT NULL DEFAULT 0,
  opened INTEGER NOT NULL DEFAULT (unixepoch())
);
CREATE TABLE IF NOT EXISTS comments (
  id TEXT PRIMARY KEY,
  issue INTEGER NOT NULL REFERENCES issues,
  author TEXT NOT NULL,
  body TEXT NOT NULL,
  written INTEGER NOT NULL
);
CREATE INDEX IF NOT EXISTS issues_by_age ON issues (opened);
CREATE INDEX IF NOT EXISTS comments_by_issue ON comments (issue);

WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 500)
INSERT INTO issues (title, author) SELECT 'Sample issue ' || i, 'sample' FROM n WHERE NOT EXISTS (SELECT 1 FROM issues);
