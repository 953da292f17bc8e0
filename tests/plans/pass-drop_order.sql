-- SELECT count(*) FROM t ORDER BY s
SELECT `count`() FROM `main`.`t` AS t0;

-- SELECT sum(n) FROM (SELECT n FROM t ORDER BY s)
SELECT `sum`(t0.`c0`) FROM (SELECT t1.`n` AS `c0` FROM `main`.`t` AS t1) AS t0;

-- SELECT id FROM (SELECT id FROM t ORDER BY s) ORDER BY id DESC -- in order
SELECT t0.`c0` FROM (SELECT t1.`id` AS `c0` FROM `main`.`t` AS t1) AS t0 ORDER BY t0.`c0` DESC;

-- SELECT * FROM (SELECT n FROM t ORDER BY s) JOIN u USING (n)
SELECT t0.`c0`, t2.`id`, t2.`s` FROM (SELECT t1.`n` AS `c0` FROM `main`.`t` AS t1) AS t0 JOIN `main`.`u` AS t2 ON (t0.`c0` = t2.`n`);

