-- SELECT team, count(*), max(due) FROM tasks GROUP BY team HAVING sum(hours) > 9
-- a write reads again only the rows of tasks that it affects, and adjusts each count, sum, avg, min and max
-- tasks is an anchor
SELECT (CASE WHEN (?1 > 9) THEN 1 END);
SELECT t0.`team`, `count`(), `max`(t0.`due`), (CASE WHEN (`sum`(t0.`hours`) > 9) THEN 1 END), `max`(t0.`due`) FROM `main`.`tasks` AS t0 WHERE (t0.`team` IS (+?1)) GROUP BY 1;
SELECT t0.`team`, 1, t0.`due`, t0.`hours`, t0.`id` FROM `main`.`tasks` AS t0;
SELECT t0.`team`, 1, t0.`due`, t0.`hours`, t0.`id` FROM `main`.`tasks` AS t0 WHERE (t0.`id` = (+?1));

-- SELECT team FROM tasks EXCEPT SELECT parent FROM teams
-- a write reads again only the rows of tasks or teams that it affects, and adjusts each count, sum, avg, min and max
-- tasks is an anchor
-- teams is an anchor
SELECT (CASE WHEN ((?1 > 0) AND (NOT (?2 > 0))) THEN 1 END);
SELECT t3.`c0`, (CASE WHEN ((`count`() FILTER (WHERE (t3.`c1` = 0)) > 0) AND (NOT (`count`() FILTER (WHERE (t3.`c1` = 1)) > 0))) THEN 1 END) FROM (SELECT t0.`team` AS `c0`, 0 AS `c1` FROM `main`.`tasks` AS t0 UNION ALL SELECT t1.`parent`, 1 FROM `main`.`teams` AS t1) AS t3 WHERE (t3.`c0` IS (+?1)) GROUP BY 1;
SELECT t3.`c0`, (CASE WHEN (t3.`c1` = 0) THEN 1 END), (CASE WHEN (t3.`c1` = 1) THEN 1 END), 0, t3.`c2` FROM (SELECT t0.`team` AS `c0`, 0 AS `c1`, t0.`id` AS `c2` FROM `main`.`tasks` AS t0) AS t3;
SELECT t3.`c0`, (CASE WHEN (t3.`c1` = 0) THEN 1 END), (CASE WHEN (t3.`c1` = 1) THEN 1 END), 0, t3.`c2` FROM (SELECT t0.`team` AS `c0`, 0 AS `c1`, t0.`id` AS `c2` FROM `main`.`tasks` AS t0 WHERE (t0.`id` = (+?1))) AS t3;
SELECT t3.`c0`, (CASE WHEN (t3.`c1` = 0) THEN 1 END), (CASE WHEN (t3.`c1` = 1) THEN 1 END), 1, t3.`c2` FROM (SELECT t1.`parent` AS `c0`, 1 AS `c1`, t1.`id` AS `c2` FROM `main`.`teams` AS t1) AS t3;
SELECT t3.`c0`, (CASE WHEN (t3.`c1` = 0) THEN 1 END), (CASE WHEN (t3.`c1` = 1) THEN 1 END), 1, t3.`c2` FROM (SELECT t1.`parent` AS `c0`, 1 AS `c1`, t1.`id` AS `c2` FROM `main`.`teams` AS t1 WHERE (t1.`id` = (+?1))) AS t3;

