-- SELECT n, s, max(id), sum(count(*)) OVER (ORDER BY n) FROM t GROUP BY n ORDER BY 1 DESC -- in order
SELECT t1.`c0`, t1.`c1`, t1.`c2`, `sum`(t1.`c3`) OVER ( ORDER BY t1.`c0`) FROM (SELECT t0.`n` AS `c0`, t0.`s` AS `c1`, `max`(t0.`id`) AS `c2`, `count`() AS `c3` FROM `main`.`t` AS t0 GROUP BY t0.`n`) AS t1 ORDER BY 1 DESC;

-- SELECT DISTINCT count(*) FROM t GROUP BY s HAVING min(id) < 5
SELECT DISTINCT t1.`c0` FROM (SELECT `count`() AS `c0` FROM `main`.`t` AS t0 GROUP BY t0.`s` HAVING (`min`(t0.`id`) < 5)) AS t1;

-- SELECT count(*), rank() OVER (ORDER BY n) FROM empty
SELECT t1.`c0`, `rank`() OVER ( ORDER BY t1.`c1`) FROM (SELECT `count`() AS `c0`, t0.`n` AS `c1` FROM `main`.`empty` AS t0) AS t1;

