PRAGMA journal_mode = WAL;
CREATE TABLE members (person TEXT, room TEXT, PRIMARY KEY (person, room)) WITHOUT ROWID;
CREATE TABLE messages (id INTEGER PRIMARY KEY, room TEXT NOT NULL, author TEXT NOT NULL, body TEXT NOT NULL);
CREATE INDEX members_by_room ON members (room);
CREATE INDEX messages_by_room ON messages (room);
