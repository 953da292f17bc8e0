-- SELECT n, count(*) FROM t GROUP BY n HAVING n % 2 = 0 AND count(*) > 0
SELECT t0.`n`, `count`() FROM `main`.`t` AS t0 WHERE ((t0.`n` % 2) = 0) GROUP BY t0.`n` HAVING (`count`() > 0);

-- SELECT count(*) FROM t GROUP BY s HAVING s IN ('A', 'b')
SELECT `count`() FROM `main`.`t` AS t0 WHERE (t0.`s` IN ('A', 'b')) GROUP BY t0.`s`;

-- SELECT count(*) FROM t GROUP BY x HAVING x = 1
SELECT `count`() FROM `main`.`t` AS t0 WHERE (t0.`x` = 1) GROUP BY t0.`x`;

