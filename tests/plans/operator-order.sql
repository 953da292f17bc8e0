-- SELECT id FROM tasks WHERE due > unixepoch() ORDER BY due LIMIT 5
-- a write has to scan a table, and may rerun the query, until there is this index: CREATE INDEX tasks_by_due ON tasks (due); a write reads again only the rows of tasks that it affects, and the next rows in order when rows leave the LIMIT
-- tasks is an anchor
SELECT t0.`id`, t0.`due` FROM `main`.`tasks` AS t0 WHERE (t0.`due` > (SELECT (+t2.`c0`) FROM _livelite_rows_0_g AS t2)) ORDER BY (2 COLLATE `BINARY`), (1 COLLATE `BINARY`) LIMIT (?1 + 0);
SELECT t0.`id`, t0.`due` FROM `main`.`tasks` AS t0 WHERE ((t0.`due` > (SELECT (+t2.`c0`) FROM _livelite_rows_0_g AS t2)) AND (t0.`id` = (+?1)));
SELECT t0.`id`, t0.`due` FROM `main`.`tasks` AS t0 WHERE ((t0.`due` > (SELECT (+t2.`c0`) FROM _livelite_rows_0_g AS t2)) AND ((t0.`due` COLLATE `BINARY`) >= (+?2))) ORDER BY (2 COLLATE `BINARY`), (1 COLLATE `BINARY`) LIMIT (?1 + 0);
SELECT t0.`id` FROM `main`.`tasks` AS t0 WHERE (((t0.`due` BETWEEN (SELECT (+t2.`c0`) FROM _livelite_rows_1_g AS t2) AND (SELECT (+t2.`c0`) FROM _livelite_rows_0_g AS t2)) OR (t0.`due` BETWEEN (SELECT (+t2.`c0`) FROM _livelite_rows_0_g AS t2) AND (SELECT (+t2.`c0`) FROM _livelite_rows_1_g AS t2))) AND ((t0.`due` > (SELECT (+t2.`c0`) FROM _livelite_rows_0_g AS t2)) IS NOT (t0.`due` > (SELECT (+t2.`c0`) FROM _livelite_rows_1_g AS t2))));

-- SELECT name FROM (SELECT team FROM tasks WHERE hours > ? ORDER BY due LIMIT 5) JOIN teams ON id = team
-- a write reads again only the rows of teams that it affects
-- teams is an anchor, under All([Among(0, 0)])
-- kept 0: Slice(SliceKey { branch: 32, collations: [] }, [0])
SELECT t2.`name`, t0.`c1`, t2.`id` FROM _livelite_rows_0_aa AS t0 JOIN `main`.`teams` AS t2 ON (t2.`id` = t0.`c0`);
SELECT t2.`name`, t0.`c1`, t2.`id` FROM _livelite_rows_0_aa AS t0 JOIN `main`.`teams` AS t2 ON (t2.`id` = t0.`c0`) WHERE (t2.`id` = (+?2));
SELECT t2.`id` FROM `main`.`teams` AS t2 WHERE (t2.`id` = ((+?2) COLLATE `BINARY`));
    -- a write reads again only the rows of tasks that it affects, and the next rows in order when rows leave the LIMIT
    -- tasks is an anchor, under All([AtLeast(0, Param(0))])
    SELECT t0.`team`, t0.`due`, t0.`id` FROM `main`.`tasks` AS t0 WHERE (t0.`hours` > ?1) ORDER BY (2 COLLATE `BINARY`), (3 COLLATE `BINARY`) LIMIT (?2 + 0);
    SELECT t0.`team`, t0.`due`, t0.`id` FROM `main`.`tasks` AS t0 WHERE ((t0.`hours` > (+?1)) AND (t0.`id` = (+?2)));
    SELECT t0.`team`, t0.`due`, t0.`id` FROM `main`.`tasks` AS t0 WHERE ((t0.`hours` > ?1) AND ((t0.`due` COLLATE `BINARY`) >= (+?3))) ORDER BY (2 COLLATE `BINARY`), (3 COLLATE `BINARY`) LIMIT (?2 + 0);

-- SELECT id, sum(hours) OVER (ORDER BY due) FROM tasks WHERE team = ?
-- each subquery is a live query of its own, and the result follows from their rows
-- kept 1: Slice(SliceKey { branch: 0, collations: [Binary, Binary] }, [0, 1])
-- kept 0: Slice(SliceKey { branch: 32, collations: [] }, [0, 1])
SELECT t1.`c0`, (CASE WHEN 1 THEN (+t2.`c3`) END), t1.`c1` FROM _livelite_rows_2_aa AS t1 LEFT JOIN _livelite_key2_0_aajg AS t2 ON ((t2.`c0` = t1.`c1`) AND (t2.`c1` = t1.`c0`));
SELECT t1.`c0`, (CASE WHEN 1 THEN (+t2.`c3`) END), t1.`c1` FROM _livelite_rows_2_aa AS t1 LEFT JOIN _livelite_key2_0_aajg AS t2 ON ((t2.`c0` = t1.`c1`) AND (t2.`c1` = t1.`c0`)) WHERE ((t1.`c0` IS ((+?2) COLLATE `BINARY`)) AND (t1.`c1` IS ((+?3) COLLATE `BINARY`)));
SELECT t1.`c0`, t1.`c1` FROM _livelite_rows_2_aa AS t1 WHERE ((t1.`c1` = ((+?2) COLLATE `BINARY`)) AND (t1.`c0` = ((+?3) COLLATE `BINARY`)));
    -- a write reads again only the rows of tasks that it affects
    -- tasks is an anchor, under All([OneOf(0, [Param(0)])])
    SELECT t0.`due`, t0.`id`, t0.`hours` FROM `main`.`tasks` AS t0 WHERE (t0.`team` = ?1);
    SELECT t0.`due`, t0.`id`, t0.`hours` FROM `main`.`tasks` AS t0 WHERE ((t0.`team` = (+?1)) AND (t0.`id` = (+?2)));
    -- a write reads again only the rows of tasks that it affects
    -- tasks is an anchor, under All([OneOf(0, [Param(0)])])
    SELECT t0.`id`, t0.`due` FROM `main`.`tasks` AS t0 WHERE (t0.`team` = ?1);
    SELECT t0.`id`, t0.`due` FROM `main`.`tasks` AS t0 WHERE ((t0.`team` = (+?1)) AND (t0.`id` = (+?2)));

