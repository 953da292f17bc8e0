#!/usr/bin/env bash
# Keeps Litestream backing up the folder TENANTS to the address BACKUP.
#
# Litestream 0.5 holds on to a file that has been removed or replaced, and never backs up another file of that name.
# So Litestream is started again whenever a file has lost its name.
set -uo pipefail
: "${TENANTS:?}" "${BACKUP:?}"
files() { ls -1i "$TENANTS" | awk '/\.db$/ { print $1, $2 }' | sort; }
stop() { kill "$litestream"; wait "$litestream"; }
trap 'stop; exit' INT TERM

while true; do
  now=$(files)
  litestream replicate -config "$(dirname "$0")/litestream.yml" &
  litestream=$!
  before=$now
  while [ -z "$(comm -23 <(echo "$before") <(echo "$now"))" ]; do
    sleep 1
    kill -0 "$litestream" 2>/dev/null || exit 1
    before=$now now=$(files)
  done
  stop
done
