-- SELECT random() FROM tasks WHERE team = ?
-- it is rerun because random() is not deterministic; if it is your own and is, register it so
-- tasks reruns it, under All([OneOf(0, [Param(0)])])

-- SELECT id, ntile(4) OVER (ORDER BY due) FROM tasks
-- it is rerun because a window function spans all its rows; PARTITION BY a column, the same in every window, to have it patched
-- tasks reruns it

