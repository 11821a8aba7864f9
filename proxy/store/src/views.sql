-- Views over mcpblame's logs: calls, pending, sessions, contracts, shapes, dependencies, drifts, gaps,
-- notices, exchanges and unread.
-- Times are in UTC, and a record that is in two files comes once.

CREATE OR REPLACE TEMP VIEW mcpblame_records AS
SELECT * REPLACE (nullif(server_version, '') AS server_version)
FROM («sources»)
WHERE «servers» AND «ids» AND «drills»;

CREATE OR REPLACE TEMP MACRO mcpblame_event(wanted) AS TABLE
FROM mcpblame_records
WHERE event = wanted
QUALIFY id IS NULL OR row_number() OVER (PARTITION BY id) = 1;

-- A row from someone else's log may have an outcome and no verdict.
CREATE OR REPLACE TEMP MACRO mcpblame_failed(failed, outcome) AS coalesce(
    failed, outcome IN ('error', 'failed', 'failure', 'protocol_error', 'tool_error', 'transport_error', 'unanswered'), false);

CREATE OR REPLACE TEMP VIEW mcpblame_calls AS
SELECT * REPLACE (
    mcpblame_failed(failed, outcome) AS failed,
    -- Older records lack it.
    if(mcpblame_failed(failed, outcome), coalesce(fault, «fault»), NULL) AS fault,
    coalesce(counted, mcpblame_failed(failed, outcome) OR (
        coalesce(method IN ('tools/call', 'prompts/get', 'resources/read'), true)
        AND coalesce(outcome NOT IN ('cancelled', 'continued', 'unobserved'), true))) AS counted)
FROM mcpblame_event('mcp_call');

-- A stdio child is one build, so what it said later also holds for its earlier errors.
CREATE OR REPLACE TEMP VIEW calls AS
WITH processes AS (
    SELECT session_id AS process_id, min(server_version) AS process_version, min(server_name) AS process_name
    FROM mcpblame_records
    WHERE event = 'mcp_call' AND transport = 'stdio' AND server_version IS NOT NULL
    GROUP BY session_id
    HAVING min(server_version) = max(server_version)
)
SELECT «mcp_call» FROM (
    SELECT * REPLACE (
        coalesce(server_name, process_name) AS server_name,
        coalesce(server_version, process_version) AS server_version,
        if(server_version IS NULL AND process_version IS NOT NULL, 'process', version_source) AS version_source)
    FROM mcpblame_calls LEFT JOIN processes ON session_id = process_id
)
WHERE «period»;

CREATE OR REPLACE TEMP MACRO mcpblame_union(lists) AS
list_sort(list_distinct(flatten(coalesce(lists, []))));

-- Sessions that have not ended are built from their start and their calls.
CREATE OR REPLACE TEMP VIEW mcpblame_unended AS
WITH parts AS (
    SELECT *, coalesce(method = 'server/discover' OR list_contains(flags, 'negotiation'), false) AS is_probe
    FROM (FROM mcpblame_event('mcp_session_start') UNION ALL BY NAME FROM mcpblame_calls) AS part
    WHERE session_id IS NOT NULL AND NOT EXISTS (
        FROM mcpblame_records AS ended WHERE ended.event = 'mcp_session' AND ended.session_id = part.session_id)
), summed AS (
    SELECT
        session_id,
        min(ts) AS ts,
        any_value(COLUMNS([
            'server', 'side', 'instance', 'labels', 'run_id', 'tenant', 'server_name', 'client_name',
            'client_version', 'dependencies_hash', 'imported_from', 'transport', 'session_kind', 'client_capabilities', 'server_capabilities',
            'launched', 'pinned_to', 'folder_hash', 'runtime'])),
        arg_min(protocol_version, ts) FILTER (NOT coalesce(list_contains(flags, 'negotiation'), false)) AS protocol_version,
        arg_min(version_source, ts) FILTER (server_version IS NOT NULL) AS first_source,
        if(min(build) = max(build), min(build), NULL) AS build,
        if(min(contract_hash) = max(contract_hash), min(contract_hash), NULL) AS contract_hash,
        mcpblame_union(list([server_version])) AS server_versions,
        mcpblame_union(list([tool])) AS tools,
        mcpblame_union(list(args_present)) AS args_present,
        mcpblame_union(list(args_present) FILTER (failed)) AS failed_args_present,
        if(bool_or(list_contains(flags, 'injected')), ['injected'], NULL) AS flags,
        count(*) FILTER (counted) AS calls,
        count(*) FILTER (counted AND failed) AS failed_calls,
        count(*) FILTER (failed) > 0 AS has_failure,
        count(server_version) FILTER (failed) > 0 AS has_versioned_failure,
        coalesce(bool_and(is_probe) FILTER (event = 'mcp_call'), false) AS only_probes,
        min(ts) FILTER (failed) AS first_failure_ts,
        arg_min({'code': error_code, 'class': error_class, 'message': error_message}, ts) FILTER (failed) AS error
    FROM parts
    GROUP BY session_id
), judged AS (
    -- Behind a balancer, the build that answered the good calls may not be the one that failed.
    SELECT *, len(server_versions) = 1
        AND NOT (session_kind IS NOT DISTINCT FROM 'derived' AND has_failure AND NOT has_versioned_failure) AS has_version
    FROM summed
)
SELECT
    * EXCLUDE (first_source, has_failure, has_versioned_failure, only_probes, error, has_version),
    'mcp_session' AS event,
    1 AS "schema",
    session_id || '-open' AS id,
    if(has_version, server_versions[1], NULL) AS server_version,
    if(has_version, first_source, 'unknown') AS version_source,
    CASE WHEN has_failure THEN 'error' WHEN only_probes THEN 'probe' ELSE 'ok' END AS outcome,
    has_failure AS failed,
    error.code AS error_code,
    error.class AS error_class,
    error.message AS error_message,
    if(list_contains(«killed», split_part(session_id, '-', 1)), 'abandoned', 'open') AS end_reason
FROM judged;

CREATE OR REPLACE TEMP VIEW sessions AS
SELECT «mcp_session» FROM (
    SELECT * REPLACE (mcpblame_failed(failed, outcome) AS failed)
    FROM mcpblame_event('mcp_session')
    -- A session that was closed as abandoned, even twice, is one session and gives way to its real end.
    QUALIFY end_reason IS DISTINCT FROM 'abandoned' OR session_id IS NULL
        OR row_number() OVER (PARTITION BY session_id ORDER BY end_reason IS NOT DISTINCT FROM 'abandoned') = 1
    UNION ALL BY NAME
    FROM mcpblame_unended
)
WHERE («period») OR session_id IN (SELECT session_id FROM calls);

CREATE OR REPLACE TEMP VIEW contracts AS
SELECT «mcp_contract» FROM mcpblame_event('mcp_contract')
-- Each file has its own copy.
QUALIFY row_number() OVER (PARTITION BY server, side, contract_hash, server_version, build ORDER BY ts) = 1;

CREATE OR REPLACE TEMP VIEW shapes AS
SELECT «mcp_shape» FROM mcpblame_event('mcp_shape')
QUALIFY row_number() OVER (PARTITION BY result_shape ORDER BY ts) = 1;

CREATE OR REPLACE TEMP VIEW dependencies AS
SELECT «mcp_dependencies» FROM mcpblame_event('mcp_dependencies')
QUALIFY row_number() OVER (PARTITION BY dependencies_hash ORDER BY ts) = 1;

-- Calls that have waited long, and whose end is not on record.
CREATE OR REPLACE TEMP VIEW pending AS
SELECT «mcp_pending» FROM mcpblame_event('mcp_pending') AS waiting
WHERE («period») AND NOT EXISTS (FROM mcpblame_records AS ended WHERE ended.event = 'mcp_call' AND ended.id = waiting.call_id);

CREATE OR REPLACE TEMP VIEW drifts AS
SELECT «mcp_drift» FROM mcpblame_event('mcp_drift') WHERE «period»;

CREATE OR REPLACE TEMP VIEW gaps AS
SELECT «mcp_gap» FROM mcpblame_event('mcp_gap') WHERE «period»;

CREATE OR REPLACE TEMP VIEW notices AS
SELECT «mcp_notice» FROM mcpblame_event('mcp_notice') WHERE «period»;

CREATE OR REPLACE TEMP VIEW exchanges AS
SELECT «mcp_exchange» FROM mcpblame_event('mcp_exchange') WHERE «period»;

-- What could not be read when these views were printed, up to five lines of each file.
CREATE OR REPLACE TEMP VIEW unread AS
FROM (VALUES
    (NULL::VARCHAR, NULL::BIGINT, NULL::VARCHAR)«unread»
) AS problems(file, line, cause)
WHERE file IS NOT NULL;
