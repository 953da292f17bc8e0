-- SELECT t.id, u.id FROM t LEFT JOIN u ON u.n = t.n WHERE u.id > 1
SELECT t0.`id`, t1.`id` FROM `main`.`t` AS t0 JOIN `main`.`u` AS t1 ON (t1.`n` = t0.`n`) WHERE (t1.`id` > 1);

-- SELECT t.id, m FROM t LEFT JOIN (SELECT iif(a.r > 1, u.id, NULL) AS m FROM t a LEFT JOIN u USING (n)) ON m = t.id
SELECT t0.`id`, t1.`c0` FROM `main`.`t` AS t0 LEFT JOIN (SELECT `iif`((t2.`r` > 1), t3.`id`, NULL) AS `c0` FROM `main`.`t` AS t2 JOIN `main`.`u` AS t3 ON (t2.`n` = t3.`n`)) AS t1 ON (t1.`c0` = t0.`id`);

