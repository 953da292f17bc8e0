#!/bin/sh
# Keeps a copy of a Litestream replica current, until it is stopped. Usage: follow.sh COPY REPLICA_URL
set -u
copy=$1 url=$2
trap 'kill "$follower"; wait "$follower"; exit' INT TERM
while :; do
  litestream restore -f -follow-interval 50ms -o "$copy" "$url" &
  follower=$!
  wait "$follower"
  # It may refuse to go on from its position. The copy goes first: without a position, it would pass for whole.
  rm -f "$copy"
  rm -f "$copy-txid" "$copy.tmp"
  sleep 1
done
