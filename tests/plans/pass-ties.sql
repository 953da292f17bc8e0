-- SELECT n FROM (SELECT id, n FROM t ORDER BY n DESC LIMIT 2)
SELECT t0.`c1` FROM (SELECT t1.`id` AS `c0`, t1.`n` AS `c1` FROM `main`.`t` AS t1 ORDER BY t1.`n` DESC, t1.`id` DESC LIMIT 2) AS t0;

-- SELECT count(*) FROM (SELECT * FROM t JOIN u ON u.id = t.n LIMIT 2)
SELECT `count`() FROM (SELECT t1.`id` AS `c0`, t1.`n` AS `c1`, t1.`r` AS `c2`, t1.`s` AS `c3`, t1.`x` AS `c4`, t2.`id` AS `c5`, t2.`n` AS `c6`, t2.`s` AS `c7` FROM `main`.`t` AS t1 JOIN `main`.`u` AS t2 ON (t2.`id` = t1.`n`) ORDER BY t1.`id` LIMIT 2) AS t0;

-- SELECT k FROM (SELECT n, count(*) AS k FROM t GROUP BY n ORDER BY k LIMIT 2)
SELECT t0.`c1` FROM (SELECT t1.`n` AS `c0`, `count`() AS `c1` FROM `main`.`t` AS t1 GROUP BY t1.`n` ORDER BY 2, t1.`n` LIMIT 2) AS t0;

