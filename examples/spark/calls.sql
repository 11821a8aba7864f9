-- The view that the splits read. `mcp_call` is the Parquet table of that name, partitioned by `date`.
CREATE OR REPLACE TEMPORARY VIEW calls AS
WITH once AS (
    SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY id ORDER BY ts) AS copy FROM mcp_call)
    WHERE copy = 1
),
-- A stdio child is one build, so what it said later also holds for its earlier errors.
processes AS (
    SELECT session_id, min(server_version) AS process_version
    FROM once
    WHERE transport = 'stdio'
    GROUP BY session_id
    HAVING min(server_version) = max(server_version)
)
SELECT
    * EXCEPT (copy, server_version, process_version),
    coalesce(server_version, process_version) AS server_version
FROM once LEFT JOIN processes USING (session_id)
