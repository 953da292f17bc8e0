DROP TABLE words;
DROP TABLE imports;
DROP TABLE history;
DROP TABLE notes;
DROP TABLE folders;
