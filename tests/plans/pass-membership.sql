-- SELECT id, n IN (SELECT n FROM u), n NOT IN (SELECT n FROM empty) FROM t
SELECT t6.`id`, (CASE WHEN ((t6.`n` IN (SELECT t0.`n` FROM `main`.`u` AS t0))) THEN 1 WHEN ((t6.`n` IS NULL) AND (EXISTS (SELECT t1.`n` FROM `main`.`u` AS t1))) THEN NULL ELSE 0 END), (NOT (CASE WHEN ((t6.`n` IN (SELECT t2.`n` FROM `main`.`empty` AS t2))) THEN 1 WHEN ((t6.`n` IS NULL) AND (EXISTS (SELECT t3.`n` FROM `main`.`empty` AS t3))) THEN NULL WHEN (EXISTS (SELECT t5.`c0` FROM (SELECT t4.`n` AS `c0` FROM `main`.`empty` AS t4) AS t5 WHERE (t5.`c0` IS NULL))) THEN NULL ELSE 0 END)) FROM `main`.`t` AS t6;

-- SELECT id, n NOT IN (SELECT n FROM t) FROM u
SELECT t3.`id`, (NOT (CASE WHEN ((t3.`n` IN (SELECT t0.`n` FROM `main`.`t` AS t0))) THEN 1 WHEN (EXISTS (SELECT t2.`c0` FROM (SELECT t1.`n` AS `c0` FROM `main`.`t` AS t1) AS t2 WHERE (t2.`c0` IS NULL))) THEN NULL ELSE 0 END)) FROM `main`.`u` AS t3;

-- SELECT count(*), (SELECT u.n IN (SELECT n FROM u v) FROM t) FROM u WHERE 0
SELECT `count`(), (SELECT (CASE WHEN ((t3.`n` IN (SELECT t0.`n` FROM `main`.`u` AS t0))) THEN 1 WHEN ((t3.`n` IS NULL) AND (EXISTS (SELECT t1.`n` FROM `main`.`u` AS t1))) THEN NULL ELSE 0 END) FROM `main`.`t` AS t2) FROM `main`.`u` AS t3 WHERE 0;

-- SELECT id FROM u WHERE n NOT IN (SELECT id FROM t WHERE t.s = u.s)
SELECT t0.`id` FROM `main`.`u` AS t0 WHERE (NOT (CASE WHEN ((t0.`n` IN (SELECT t1.`id` FROM `main`.`t` AS t1 WHERE (t1.`s` = t0.`s`)))) THEN 1 ELSE 0 END));

