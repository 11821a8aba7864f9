-- Do failures follow a version or a build? While "unknown" holds failures, the other rates are lower bounds.
SELECT
    server,
    coalesce(side, 'client') AS side,
    coalesce(server_version, 'unknown') AS version,
    coalesce(build, '-') AS build,
    count_if(calls.failed) AS failed,
    count(*) AS total,
    round(100 * count_if(calls.failed) / count(*), 1) AS pct
FROM calls
WHERE counted
GROUP BY ALL
ORDER BY ALL
