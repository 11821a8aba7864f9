-- Do failures follow a tool, or the arguments that it was sent?
--   (mcpblame sql DIR; cat examples/duckdb/data.sql) | duckdb -box

SELECT
    server,
    coalesce(side, 'client') AS side,
    coalesce(tool, method) AS tool,
    coalesce(array_to_string(args_present, ','), '') AS arguments,
    count(*) FILTER (calls.failed) AS failed,
    count(*) AS total,
    round(100 * count(*) FILTER (calls.failed) / count(*), 1) AS pct
FROM calls
WHERE counted
GROUP BY ALL
ORDER BY ALL;
