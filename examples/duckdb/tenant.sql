-- Do failures follow the identity of the caller?
--   (mcpblame sql DIR; cat examples/duckdb/tenant.sql) | duckdb -box

SELECT
    server,
    coalesce(side, 'client') AS side,
    coalesce(tenant, 'unknown') AS tenant,
    count(*) FILTER (calls.failed) AS failed,
    count(*) AS total,
    round(100 * count(*) FILTER (calls.failed) / count(*), 1) AS pct
FROM calls
WHERE counted
GROUP BY ALL
ORDER BY ALL;
