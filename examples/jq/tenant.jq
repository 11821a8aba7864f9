# Do failures follow the identity of the caller?
#   jq -nr -f examples/jq/tenant.jq DIR/*.jsonl

["server", "side", "tenant", "failed", "total", "pct"],
(
  [
    inputs
    | select(.event == "mcp_call" and .counted)
    | {id, failed, key: [.server, .side // "client", .tenant // "unknown"]}
  ]
  # A record that was shipped twice keeps its id.
  | map(select(.id == null)) + (map(select(.id != null)) | unique_by(.id))
  | group_by(.key)[]
  | (map(select(.failed)) | length) as $failed
  | .[0].key + [$failed, length, (1000 * $failed / length | round) / 10]
)
| @tsv
