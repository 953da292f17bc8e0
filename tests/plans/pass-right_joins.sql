-- SELECT * FROM t RIGHT JOIN u ON t.s = u.s
SELECT t0.`id`, t0.`n`, t0.`r`, t0.`s`, t0.`x`, t1.`id`, t1.`n`, t1.`s` FROM `main`.`u` AS t1 LEFT JOIN `main`.`t` AS t0 ON (t0.`s` = t1.`s`);

-- SELECT t.id, v.id FROM t RIGHT JOIN u USING (n) JOIN u v ON v.n = u.id
SELECT t0.`id`, t2.`id` FROM `main`.`u` AS t1 LEFT JOIN `main`.`t` AS t0 ON (t0.`n` = t1.`n`) JOIN `main`.`u` AS t2 ON (t2.`n` = t1.`id`);

