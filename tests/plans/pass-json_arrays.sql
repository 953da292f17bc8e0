-- SELECT json_group_array(json_object('n', n, 's', s, 'all', (SELECT json_group_array(id) FROM t u WHERE u.id = p.id))) FROM (SELECT * FROM t ORDER BY id DESC) p
SELECT (('[' || `ifnull`(`group_concat`(t3.`c0`), '')) || ']') FROM (SELECT (`json_object`('n', t0.`c1`, 's', t0.`c3`, 'all', (SELECT `json_group_array`(t2.`id`) FROM `main`.`t` AS t2 WHERE (t2.`id` = t0.`c0`))) || '') AS `c0` FROM (SELECT t1.`id` AS `c0`, t1.`n` AS `c1`, t1.`r` AS `c2`, t1.`s` AS `c3`, t1.`x` AS `c4` FROM `main`.`t` AS t1 ORDER BY 1 DESC) AS t0 LIMIT (-1)) AS t3;

-- SELECT json_array((SELECT json_group_array(json_object('n', n, 's', s, 'all', (SELECT json_group_array(id) FROM t u WHERE u.id = p.id)) ORDER BY n, id) FROM t p WHERE id > 2))
SELECT `json_array`((SELECT `json`((('[' || `ifnull`(`group_concat`(t2.`c0`), '')) || ']')) FROM (SELECT (`json_object`('n', t0.`n`, 's', t0.`s`, 'all', (SELECT `json_group_array`(t1.`id`) FROM `main`.`t` AS t1 WHERE (t1.`id` = t0.`id`))) || '') AS `c0` FROM `main`.`t` AS t0 WHERE (t0.`id` > 2) ORDER BY t0.`n`, t0.`id` LIMIT (-1)) AS t2));

-- SELECT 1, (SELECT coalesce(json_group_array(json_array(s) ORDER BY id), json_array()) FROM t WHERE id < 0)
SELECT 1, (SELECT `coalesce`((('[' || `ifnull`(`group_concat`(t1.`c0`), '')) || ']'), `json_array`()) FROM (SELECT (`json_array`(t0.`s`) || '') AS `c0` FROM `main`.`t` AS t0 WHERE (t0.`id` < 0) ORDER BY t0.`id` LIMIT (-1)) AS t1);

