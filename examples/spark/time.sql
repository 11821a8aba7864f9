-- Do failures follow the clock? Each row is the ten minutes that start at "utc", if the session is in UTC.
SELECT
    server,
    coalesce(side, 'client') AS side,
    date_format(timestamp_seconds(unix_seconds(ts) DIV 600 * 600), "yyyy-MM-dd'T'HH:mm") AS utc,
    count_if(calls.failed) AS failed,
    count(*) AS total,
    round(100 * count_if(calls.failed) / count(*), 1) AS pct
FROM calls
WHERE counted
GROUP BY ALL
ORDER BY ALL
