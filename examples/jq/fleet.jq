# Do failures follow a version or a build? While "unknown" holds failures, the other rates are lower bounds.
#   jq -nr -f examples/jq/fleet.jq DIR/*.jsonl

["server", "side", "version", "build", "failed", "total", "pct"],
(
  [
    inputs
    | select(.event == "mcp_call" and .counted)
    | {id, failed, key: [.server, .side // "client", .server_version // "unknown", .build // "-"]}
  ]
  # A record that was shipped twice keeps its id.
  | map(select(.id == null)) + (map(select(.id != null)) | unique_by(.id))
  | group_by(.key)[]
  | (map(select(.failed)) | length) as $failed
  | .[0].key + [$failed, length, (1000 * $failed / length | round) / 10]
)
| @tsv
