CREATE TABLE folders (id INTEGER PRIMARY KEY, parent INTEGER REFERENCES folders, name TEXT NOT NULL);
CREATE INDEX folders_by_parent ON folders (parent);
CREATE TABLE notes (id INTEGER PRIMARY KEY AUTOINCREMENT, folder INTEGER NOT NULL REFERENCES folders, body TEXT NOT NULL);
CREATE INDEX notes_by_folder ON notes (folder);

-- Each row is a note as it was before a change. A note that was not there has no folder and no body.
CREATE TABLE history (id INTEGER PRIMARY KEY, label TEXT NOT NULL, note INTEGER NOT NULL, folder INTEGER, body TEXT);
CREATE TABLE imports (id INTEGER PRIMARY KEY, done INTEGER NOT NULL, total INTEGER NOT NULL);

CREATE VIRTUAL TABLE words USING fts5 (body, content = notes, content_rowid = id);
CREATE TRIGGER note_added AFTER INSERT ON notes BEGIN
    INSERT INTO words (rowid, body) VALUES (new.id, new.body);
END;
CREATE TRIGGER note_deleted AFTER DELETE ON notes BEGIN
    INSERT INTO words (words, rowid, body) VALUES ('delete', old.id, old.body);
END;

INSERT INTO folders VALUES (1, NULL, 'Notes'), (2, 1, 'Home'), (3, 1, 'Work'), (4, 3, 'Meetings');
