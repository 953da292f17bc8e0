-- WITH RECURSIVE below(id) AS (SELECT ? UNION SELECT t.id FROM teams t JOIN below ON parent = below.id) SELECT due FROM tasks WHERE team IN below
-- a write reads again only the rows of tasks that it affects
-- tasks is an anchor, under All([Among(0, 0)])
-- kept 0: Slice(SliceKey { branch: 32, collations: [] }, [0])
SELECT t0.`due`, t0.`id` FROM `main`.`tasks` AS t0 WHERE ((t0.`team` IN (SELECT t1.`c0` FROM _livelite_rows_0_g AS t1)));
SELECT t0.`due`, t0.`id` FROM `main`.`tasks` AS t0 WHERE (((t0.`team` IN (SELECT t1.`c0` FROM _livelite_rows_0_g AS t1 WHERE (+((t1.`c0` COLLATE `BINARY`) IN (SELECT t0.`team` FROM `main`.`tasks` AS t0 WHERE (t0.`id` = (+?2)))))))) AND (t0.`id` = (+?2)));
SELECT t0.`id` FROM `main`.`tasks` AS t0 WHERE (t0.`team` = ((+?2) COLLATE `BINARY`));
    -- a write works out again only the rows below the changed row
    -- teams is an anchor, under All([Among(0, 0)])
    -- kept 1: Slice(SliceKey { branch: 0, collations: [] }, [])
    SELECT t1.`id`, t2.`c1` FROM `main`.`teams` AS t1 JOIN _livelite_rows_1_ga AS t2 ON (t1.`parent` = t2.`c0`);
    SELECT t2.`c1` FROM _livelite_rows_0_ga AS t2 WHERE ((t2.`c0` = ((+?2) COLLATE `BINARY`)) OR (t2.`c0` = ((CAST(?2 AS NUMERIC)) COLLATE `BINARY`)));
        -- it is rerun because its outermost SELECT has no table

