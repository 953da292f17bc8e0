-- SELECT due, name FROM tasks JOIN teams t ON t.id = team WHERE name = ?
-- a write reads again only the rows of tasks that it affects
-- tasks is an anchor with a detour
-- teams is linked, under All([OneOf(0, [Param(0)])])
SELECT t0.`due`, t1.`name`, t0.`id` FROM `main`.`tasks` AS t0 JOIN `main`.`teams` AS t1 ON (t1.`id` = t0.`team`) WHERE (t1.`name` = ?1);
SELECT t0.`due`, t1.`name`, t0.`id` FROM `main`.`tasks` AS t0 JOIN `main`.`teams` AS t1 ON (t1.`id` = t0.`team`) WHERE ((t1.`name` = (+?1)) AND (t0.`id` = (+?2)));
SELECT t1.`name` FROM `main`.`teams` AS t1 WHERE (t1.`id` = ((+?1) COLLATE `BINARY`));
SELECT t0.`id`, t0.`team` FROM `main`.`tasks` AS t0 WHERE (t0.`team` = ((+?1) COLLATE `BINARY`));

-- SELECT name, due FROM teams t LEFT JOIN tasks ON team = t.id ORDER BY name
-- a write reads again only the rows of tasks or teams that it affects
-- teams is linked
-- tasks is an anchor
-- teams is an anchor
-- tasks is linked
SELECT t0.`name`, t1.`due`, 0, t1.`id` FROM `main`.`teams` AS t0 JOIN `main`.`tasks` AS t1 ON (t1.`team` = t0.`id`);
SELECT t0.`name`, t1.`due`, 0, t1.`id` FROM `main`.`teams` AS t0 JOIN `main`.`tasks` AS t1 ON (t1.`team` = t0.`id`) WHERE (t1.`id` = (+?1));
SELECT t0.`name`, NULL, 1, t0.`id` FROM `main`.`teams` AS t0 WHERE (NOT (EXISTS (SELECT 1 FROM `main`.`tasks` AS t1 WHERE (t1.`team` = t0.`id`))));
SELECT t0.`name`, NULL, 1, t0.`id` FROM `main`.`teams` AS t0 WHERE ((NOT (EXISTS (SELECT 1 FROM `main`.`tasks` AS t1 WHERE (t1.`team` = t0.`id`)))) AND (t0.`id` = (+?1)));
SELECT t1.`id` FROM `main`.`tasks` AS t1 WHERE (t1.`team` = ((+?1) COLLATE `BINARY`));
SELECT t0.`id` FROM `main`.`teams` AS t0 WHERE (t0.`id` = ((+?1) COLLATE `BINARY`));

-- SELECT id FROM tasks WHERE hours > (SELECT avg(hours) FROM tasks)
-- a write reads again only the rows of tasks that it affects
-- tasks is an anchor
SELECT t0.`id` FROM `main`.`tasks` AS t0 WHERE (t0.`hours` > (SELECT (+t3.`c0`) FROM _livelite_rows_0_g AS t3));
SELECT t0.`id` FROM `main`.`tasks` AS t0 WHERE ((t0.`hours` > (SELECT (+t3.`c0`) FROM _livelite_rows_0_g AS t3)) AND (t0.`id` = (+?1)));
SELECT t0.`id` FROM `main`.`tasks` AS t0 WHERE (((t0.`hours` BETWEEN (SELECT (+t3.`c0`) FROM _livelite_rows_1_g AS t3) AND (SELECT (+t3.`c0`) FROM _livelite_rows_0_g AS t3)) OR (t0.`hours` BETWEEN (SELECT (+t3.`c0`) FROM _livelite_rows_0_g AS t3) AND (SELECT (+t3.`c0`) FROM _livelite_rows_1_g AS t3))) AND ((t0.`hours` > (SELECT (+t3.`c0`) FROM _livelite_rows_0_g AS t3)) IS NOT (t0.`hours` > (SELECT (+t3.`c0`) FROM _livelite_rows_1_g AS t3))));
    -- a write reads again only the rows of tasks that it affects, and adjusts each count, sum, avg, min and max
    -- tasks is an anchor
    SELECT `avg`(t0.`hours`), 1 FROM `main`.`tasks` AS t0;
    SELECT t0.`hours`, NULL, t0.`id` FROM `main`.`tasks` AS t0;
    SELECT t0.`hours`, NULL, t0.`id` FROM `main`.`tasks` AS t0 WHERE (t0.`id` = (+?1));

-- SELECT name, (SELECT count(*) FROM tasks WHERE team < t.id) FROM teams t
-- a write reads again only the rows of teams that it affects, each with all rows of its groups
-- teams is an anchor
-- tasks is left to the slices
SELECT t0.`name`, (SELECT `count`() FROM `main`.`tasks` AS t1 WHERE (t1.`team` < t0.`id`)), t0.`id` FROM `main`.`teams` AS t0;
SELECT t0.`name`, (SELECT `count`() FROM `main`.`tasks` AS t1 WHERE (t1.`team` < t0.`id`)), t0.`id` FROM `main`.`teams` AS t0 WHERE (t0.`id` = (+?1));
    -- the query runs again whenever the time or the result of one of its subqueries changes; a write reads again only the rows of teams that it affects
    -- teams is an anchor, under All([OneOf(0, [Param(0)])])
    -- kept 0: Reload
    SELECT t0.`name`, (SELECT (+t3.`c0`) FROM _livelite_rows_0_g AS t3), t0.`id` FROM `main`.`teams` AS t0 WHERE (t0.`id` = ?1);
    SELECT t0.`name`, (SELECT (+t3.`c0`) FROM _livelite_rows_0_g AS t3), t0.`id` FROM `main`.`teams` AS t0 WHERE ((t0.`id` = (+?1)) AND (t0.`id` = (+?2)));
        -- a write reads again only the rows of tasks that it affects, and adjusts each count, sum, avg, min and max
        -- tasks is an anchor, under All([AtMost(0, Computed("SELECT (CAST((+?1) AS INTEGER))"))])
        SELECT `count`(), 1 FROM `main`.`tasks` AS t0 WHERE (t0.`team` < (CAST((+?1) AS INTEGER)));
        SELECT 1, NULL, t0.`id` FROM `main`.`tasks` AS t0 WHERE (t0.`team` < (CAST(?1 AS INTEGER)));
        SELECT 1, NULL, t0.`id` FROM `main`.`tasks` AS t0 WHERE ((t0.`team` < (CAST((+?1) AS INTEGER))) AND (t0.`id` = (+?2)));

-- SELECT name, hours FROM tasks JOIN teams t ON team = t.id AND due = (SELECT max(due) FROM tasks WHERE team = t.id)
-- a write reads again only the rows of teams that it affects, each with all rows of its groups
-- tasks is linked
-- teams is an anchor
-- tasks is linked
SELECT t1.`name`, t0.`hours`, t1.`id`, t0.`id` FROM `main`.`tasks` AS t0 JOIN `main`.`teams` AS t1 ON ((t0.`team` = t1.`id`) AND (t0.`due` = (SELECT `max`(t2.`due`) FROM `main`.`tasks` AS t2 WHERE (t2.`team` = t1.`id`))));
SELECT t1.`name`, t0.`hours`, t1.`id`, t0.`id` FROM `main`.`tasks` AS t0 JOIN `main`.`teams` AS t1 ON ((t0.`team` = t1.`id`) AND (t0.`due` = (SELECT `max`(t2.`due`) FROM `main`.`tasks` AS t2 WHERE (t2.`team` = t1.`id`)))) WHERE (t1.`id` = (+?1));
SELECT t1.`id` FROM `main`.`teams` AS t1 WHERE (t1.`id` = ((+?1) COLLATE `BINARY`));
SELECT t1.`id` FROM `main`.`teams` AS t1 WHERE (t1.`id` = ((+?1) COLLATE `BINARY`));

