# Do failures follow a tool, or the arguments that it was sent?
#   jq -nr -f examples/jq/data.jq DIR/*.jsonl

["server", "side", "tool", "arguments", "failed", "total", "pct"],
(
  [
    inputs
    | select(.event == "mcp_call" and .counted)
    | {id, failed, key: [.server, .side // "client", .tool // .method, (.args_present // [] | join(","))]}
  ]
  # A record that was shipped twice keeps its id.
  | map(select(.id == null)) + (map(select(.id != null)) | unique_by(.id))
  | group_by(.key)[]
  | (map(select(.failed)) | length) as $failed
  | .[0].key + [$failed, length, (1000 * $failed / length | round) / 10]
)
| @tsv
