#!/usr/bin/env bash
# Run one node of a veinray cluster in the foreground. See docs/cluster.md.
#
#   node.sh head   THIS_IP         [options of `ray start`]
#   node.sh worker THIS_IP HEAD_IP [options of `ray start`]
#
# Use addresses on a private network: Ray checks a token, and does not encrypt.
set -euo pipefail
usage="usage: node.sh head THIS_IP | node.sh worker THIS_IP HEAD_IP"
role=${1:?$usage} ip=${2:?$usage}
shift 2

export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
export RAY_AUTH_TOKEN_PATH=${RAY_AUTH_TOKEN_PATH:?name a file that holds the same secret on every node}
# Even with usage statistics off, Ray reports once that they are off, and asks cloud metadata services what it runs on.
export RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
[ -e ~/ray_bootstrap_config.yaml ] || echo '{}' >~/ray_bootstrap_config.yaml

# Ray's own folders are open to everyone, and spilled objects hold templates. The path must be the same on every node.
private=${VEINRAY_RAY_DIR:-/tmp/veinray-ray}
[ -d "$private" ] || mkdir -m 700 "$private"
if [ ! -O "$private" ] || [ -L "$private" ]; then
  echo "$private is not this user's own folder; set VEINRAY_RAY_DIR" >&2
  exit 1
fi
chmod 700 "$private"

case $role in
head) options=(--head --port 6379 --dashboard-host 127.0.0.1 --temp-dir "$private/ray") ;;
worker) options=(--address "${1:?$usage}:6379") && shift ;;
*) echo "$usage" >&2 && exit 2 ;;
esac
exec ray start --block --node-ip-address "$ip" "${options[@]}" "$@"
