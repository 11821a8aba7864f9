# Do failures follow the clock? Each row is the ten minutes that start at "utc".
#   jq -nr -f examples/jq/time.jq DIR/*.jsonl

["server", "side", "utc", "failed", "total", "pct"],
(
  [
    inputs
    | select(.event == "mcp_call" and .counted)
    | {id, failed, key: [.server, .side // "client", .ts[:15] + "0"]}
  ]
  # A record that was shipped twice keeps its id.
  | map(select(.id == null)) + (map(select(.id != null)) | unique_by(.id))
  | group_by(.key)[]
  | (map(select(.failed)) | length) as $failed
  | .[0].key + [$failed, length, (1000 * $failed / length | round) / 10]
)
| @tsv
