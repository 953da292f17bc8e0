-- SELECT id, place FROM (SELECT id, rank() OVER (ORDER BY n DESC) AS place FROM t WHERE id > 0) WHERE place <= 2
SELECT t2.`c0`, t2.`c1` FROM (SELECT t1.`id` AS `c0`, `rank`() OVER ( ORDER BY t1.`n` DESC) AS `c1` FROM `main`.`t` AS t1 WHERE ((t1.`id` > 0) AND (((t1.`n` IN (SELECT t0.`n` FROM `main`.`t` AS t0 WHERE (t0.`id` > 0) ORDER BY 1 DESC LIMIT `iif`(((`typeof`(2) = 'integer') OR (`typeof`(2) = 'real')), (CAST(2 AS INTEGER)), (-1))))) OR (t1.`n` IS NULL)))) AS t2 WHERE (t2.`c1` <= 2);

-- SELECT id, place FROM (SELECT id, dense_rank() OVER (ORDER BY s, n NULLS LAST) AS place FROM t WHERE id > 0) WHERE 3 > place
SELECT t2.`c0`, t2.`c1` FROM (SELECT t1.`id` AS `c0`, `dense_rank`() OVER ( ORDER BY t1.`s`, t1.`n` NULLS LAST) AS `c1` FROM `main`.`t` AS t1 WHERE ((t1.`id` > 0) AND (((t1.`s` IN (SELECT DISTINCT t0.`s` FROM `main`.`t` AS t0 WHERE (t0.`id` > 0) ORDER BY 1 LIMIT `iif`(((`typeof`(3) = 'integer') OR (`typeof`(3) = 'real')), (CAST(3 AS INTEGER)), (-1))))) OR (t1.`s` IS NULL)))) AS t2 WHERE (3 > t2.`c1`);

-- SELECT id, place FROM (SELECT id, row_number() OVER (ORDER BY x COLLATE NOCASE, id) AS place FROM t WHERE id > 0) WHERE place BETWEEN 2 AND 3
SELECT t2.`c0`, t2.`c1` FROM (SELECT t1.`id` AS `c0`, `row_number`() OVER ( ORDER BY (t1.`x` COLLATE `NOCASE`), t1.`id`) AS `c1` FROM `main`.`t` AS t1 WHERE ((t1.`id` > 0) AND ((((t1.`x` COLLATE `NOCASE`) IN (SELECT (t0.`x` COLLATE `NOCASE`) FROM `main`.`t` AS t0 WHERE (t0.`id` > 0) ORDER BY 1 LIMIT `iif`(((`typeof`(3) = 'integer') OR (`typeof`(3) = 'real')), (CAST(3 AS INTEGER)), (-1))))) OR ((t1.`x` COLLATE `NOCASE`) IS NULL)))) AS t2 WHERE (t2.`c1` BETWEEN 2 AND 3);

-- SELECT id, place FROM (SELECT id, rank() OVER (ORDER BY n) AS place FROM t WHERE id > 0) WHERE place < '2'
SELECT t2.`c0`, t2.`c1` FROM (SELECT t1.`id` AS `c0`, `rank`() OVER ( ORDER BY t1.`n`) AS `c1` FROM `main`.`t` AS t1 WHERE ((t1.`id` > 0) AND (((t1.`n` IN (SELECT t0.`n` FROM `main`.`t` AS t0 WHERE (t0.`id` > 0) ORDER BY 1 LIMIT `iif`(((`typeof`('2') = 'integer') OR (`typeof`('2') = 'real')), (CAST('2' AS INTEGER)), (-1))))) OR (t1.`n` IS NULL)))) AS t2 WHERE (t2.`c1` < '2');

