-- Do failures follow a tool, or the arguments that it was sent?
SELECT
    server,
    coalesce(side, 'client') AS side,
    coalesce(tool, method) AS tool,
    coalesce(array_join(args_present, ','), '') AS arguments,
    count_if(calls.failed) AS failed,
    count(*) AS total,
    round(100 * count_if(calls.failed) / count(*), 1) AS pct
FROM calls
WHERE counted
GROUP BY ALL
ORDER BY ALL
