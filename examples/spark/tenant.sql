-- Do failures follow the identity of the caller?
SELECT
    server,
    coalesce(side, 'client') AS side,
    coalesce(tenant, 'unknown') AS tenant,
    count_if(calls.failed) AS failed,
    count(*) AS total,
    round(100 * count_if(calls.failed) / count(*), 1) AS pct
FROM calls
WHERE counted
GROUP BY ALL
ORDER BY ALL
