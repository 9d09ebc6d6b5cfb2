#!/usr/bin/env bash
# Runs a master, two replicas and three Sentinels on loopback, until it is interrupted.
# Usage: examples/sentinel.sh [FIRST_PORT]. The six take consecutive ports, in that order.
set -euo pipefail

first=${1:-6380}
folder=$(mktemp -d)
trap 'jobs -p | xargs kill 2>/dev/null; wait; rm -r "$folder"' EXIT

for port in "$first" $((first + 1)) $((first + 2)); do
    mkdir "$folder/$port"
    printf 'bind 127.0.0.1\nport %s\ndir %s\n' "$port" "$folder/$port" >"$folder/$port.conf"
    if [[ $port != "$first" ]]; then
        echo "replicaof 127.0.0.1 $first" >>"$folder/$port.conf"
    fi
    "${LARDER:-larder}" "$folder/$port.conf" &
done

for port in $((first + 3)) $((first + 4)) $((first + 5)); do
    cat >"$folder/$port.conf" <<END
bind 127.0.0.1
port $port
dir $folder
sentinel monitor larder 127.0.0.1 $first 2
sentinel down-after-milliseconds larder 2000
sentinel failover-timeout larder 10000
END
    "${REDIS_SENTINEL:-redis-sentinel}" "$folder/$port.conf" &
done
wait
