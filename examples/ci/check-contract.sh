#!/bin/sh
# Fails when a server has broken its committed contract.
#   check-contract.sh BASELINE (--url URL | -- CMD...)
# Exits 0 if nothing breaks, 1 if something does, and 2 if the server could not be asked.
# Leaves contract.md and contract.sarif in the working directory.
set -eu
baseline=$1
shift

# Known changes are listed beside the baseline, an id a line.
accepted=${baseline%.json}.accepted
[ -f "$accepted" ] || accepted=/dev/null

# One snapshot, so that all three outputs are about the same answer.
now=$(mktemp)
trap 'rm -f "$now"' EXIT
mcpblame snapshot "$@" >"$now"

compare() { mcpblame diff "$baseline" "$now" --accept-file "$accepted" "$@"; }
compare --format markdown --fail-on never >contract.md
compare --format sarif --fail-on never >contract.sarif
compare
