-- Do failures follow a version or a build? While "unknown" holds failures, the other rates are lower bounds.
--   (mcpblame sql DIR; cat examples/duckdb/fleet.sql) | duckdb -box

SELECT
    server,
    coalesce(side, 'client') AS side,
    coalesce(server_version, 'unknown') AS version,
    coalesce(build, '-') AS build,
    count(*) FILTER (calls.failed) AS failed,
    count(*) AS total,
    round(100 * count(*) FILTER (calls.failed) / count(*), 1) AS pct
FROM calls
WHERE counted
GROUP BY ALL
ORDER BY ALL;
