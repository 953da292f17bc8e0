-- SELECT n FROM (SELECT n FROM t ORDER BY s DESC, id) WHERE n > 0 LIMIT 3 -- in order
SELECT t0.`c0` FROM (SELECT t1.`n` AS `c0`, t1.`s` AS `c1`, t1.`id` AS `c2` FROM `main`.`t` AS t1) AS t0 WHERE (t0.`c0` > 0) ORDER BY t0.`c1` DESC, t0.`c2` LIMIT 3;

-- SELECT s FROM (SELECT s FROM u ORDER BY 1 COLLATE NOCASE DESC LIMIT 3) -- in order
SELECT t0.`c0` FROM (SELECT t1.`s` AS `c0` FROM `main`.`u` AS t1 ORDER BY (1 COLLATE `NOCASE`) DESC LIMIT 3) AS t0 ORDER BY (t0.`c0` COLLATE `NOCASE`) DESC;

-- SELECT id, row_number() OVER (PARTITION BY n ORDER BY id DESC) FROM t -- in order
SELECT t0.`id`, `row_number`() OVER ( PARTITION BY t0.`n` ORDER BY t0.`id` DESC) FROM `main`.`t` AS t0 ORDER BY t0.`n`, t0.`id` DESC;

-- SELECT group_concat(id) FROM (SELECT id, rank() OVER (ORDER BY id DESC) FROM t)
SELECT `group_concat`(t0.`c0`) FROM (SELECT t1.`id` AS `c0`, `rank`() OVER ( ORDER BY t1.`id` DESC) AS `c1` FROM `main`.`t` AS t1 ORDER BY t1.`id` DESC) AS t0;

-- SELECT * FROM (SELECT * FROM (SELECT id FROM t ORDER BY s DESC, id LIMIT 2) UNION ALL SELECT * FROM (SELECT id FROM u ORDER BY id DESC)) -- in order
SELECT t0.`c0` FROM (SELECT t1.`c0` AS `c0`, 0 AS `c1`, ((+t1.`c1`) COLLATE `NOCASE`) AS `c2`, ((+t1.`c0`) COLLATE `BINARY`) AS `c3`, (NULL COLLATE `BINARY`) AS `c4` FROM (SELECT t2.`id` AS `c0`, t2.`s` AS `c1` FROM `main`.`t` AS t2 ORDER BY t2.`s` DESC, t2.`id` LIMIT 2) AS t1 UNION ALL SELECT t3.`c0`, 1, (NULL COLLATE `NOCASE`), (NULL COLLATE `BINARY`), ((+t3.`c0`) COLLATE `BINARY`) FROM (SELECT t4.`id` AS `c0` FROM `main`.`u` AS t4) AS t3) AS t0 ORDER BY t0.`c1`, t0.`c2` DESC, t0.`c3`, t0.`c4` DESC;

