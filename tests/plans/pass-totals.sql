-- SELECT id, most, all_rows FROM t JOIN (SELECT max(n) AS most, count(*) AS all_rows FROM u) ON n < most
SELECT t3.`id`, (SELECT `max`(t0.`n`) AS `c0` FROM `main`.`u` AS t0), (SELECT `count`() AS `c1` FROM `main`.`u` AS t1) FROM `main`.`t` AS t3 WHERE (t3.`n` < (SELECT `max`(t2.`n`) AS `c0` FROM `main`.`u` AS t2));

-- SELECT n, 1.0 * count(*) / all_rows FROM t, (SELECT count(*) + 1 AS all_rows FROM empty) GROUP BY n
SELECT t0.`n`, ((1.0 * `count`()) / (SELECT (`count`() + 1) AS `c0` FROM `main`.`empty` AS t2)) FROM `main`.`t` AS t0 GROUP BY t0.`n`;

