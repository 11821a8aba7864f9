-- What did one run or one trace do? It lists the calls in order, across all servers.
--   (mcpblame sql DIR; echo "SET VARIABLE id = 'RUN-OR-TRACE';"; cat examples/duckdb/run.sql) | duckdb -box

SELECT
    strftime(ts, '%Y-%m-%d %H:%M:%S.%g') AS utc,
    server,
    server_version AS version,
    coalesce(tool, method) AS tool,
    outcome,
    duration_ms,
    error_message
FROM calls
WHERE getvariable('id') IN (run_id, trace_id) AND (counted OR tool IS NOT NULL)
ORDER BY ts;
