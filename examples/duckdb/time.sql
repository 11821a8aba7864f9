-- Do failures follow the clock? Each row is the ten minutes that start at "utc".
--   (mcpblame sql DIR; cat examples/duckdb/time.sql) | duckdb -box

SELECT
    server,
    coalesce(side, 'client') AS side,
    strftime(time_bucket(INTERVAL 10 MINUTE, ts), '%Y-%m-%dT%H:%M') AS utc,
    count(*) FILTER (calls.failed) AS failed,
    count(*) AS total,
    round(100 * count(*) FILTER (calls.failed) / count(*), 1) AS pct
FROM calls
WHERE counted
GROUP BY ALL
ORDER BY ALL;
