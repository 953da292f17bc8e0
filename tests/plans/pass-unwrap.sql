-- SELECT * FROM (SELECT s, id FROM t) ORDER BY s DESC, id LIMIT 3 -- in order
SELECT t1.`s` AS `c0`, t1.`id` AS `c1` FROM `main`.`t` AS t1 ORDER BY 1 DESC, 2 LIMIT 3;

-- SELECT * FROM (SELECT * FROM (SELECT n FROM t UNION SELECT n FROM u))
SELECT t2.`n` AS `c0` FROM `main`.`t` AS t2 UNION SELECT t3.`n` FROM `main`.`u` AS t3;

