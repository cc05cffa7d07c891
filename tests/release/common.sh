# shellcheck shell=bash
# What the trials of a release share: a new cluster with a registry, and a folder outside the checkout to work in.

ROOT=$(readlink -f "$(dirname "${BASH_SOURCE[0]}")/../..")
REGISTRY=localhost:5000
PLATFORM=linux_$(dpkg --print-architecture)
export LAB_STATE=/var/tmp/narthex-release

say() { echo "==> $*"; }
die() { echo "$*" >&2; exit 1; }
in_lab() { "$ROOT/tests/lab/lab" run "$@"; }
kubectl() { in_lab kubectl "$@"; }

# Tries a command for five minutes at most.
await() {
  local deadline=$((SECONDS + 300))
  until "$@" &>/dev/null; do
    ((SECONDS < deadline)) || { kubectl get pods --all-namespaces; die "gave up on: $*"; }
    sleep 2
  done
}

start_cluster() {
  "$ROOT/tests/lab/packages" skopeo
  WORK=$(mktemp -d)
  trap 'kill "${registry:-}" 2>/dev/null || true; "$ROOT/tests/lab/lab" down; rm -rf "$WORK"' EXIT
  cd "$WORK" || exit
  # Unpacked, since installing the package would start a registry on the machine itself.
  apt-get -qq -o APT::Sandbox::User=root download docker-registry
  dpkg -x docker-registry_*.deb server
  echo "{version: 0.1, http: {addr: '$REGISTRY'}, storage: {filesystem: {rootdirectory: $WORK/images}}}" >registry.yaml

  "$ROOT/tests/lab/lab" down
  "$ROOT/tests/lab/lab" up
  "$ROOT/tests/lab/lab" run server/usr/bin/docker-registry serve registry.yaml &>registry.log &
  registry=$!
  await in_lab curl --noproxy '*' --fail "http://$REGISTRY/v2/"
}

# push ARCHIVE TAG
push() { in_lab skopeo copy --quiet --dest-tls-verify=false "docker-archive:$1" "docker://$REGISTRY/narthex:$2"; }

# A published release has an image for each architecture: push_release FOLDER VERSION
push_release() { push "$1/narthex_$2_${PLATFORM}_image.tar" "$2"; }

# Prints the results of a query to the quick start's Prometheus: query EXPRESSION [TIME]
query() {
  local address
  address=$(kubectl -n quickstart get pod prometheus-main-0 -o 'jsonpath={.status.podIP}')
  in_lab curl --noproxy '*' --silent --fail "http://$address:9090/api/v1/query" --data-urlencode "query=$1" \
    ${2:+--data "time=$2"} | jq --sort-keys '.data.result | sort_by(.metric)'
}

is_delivered() { [[ $(kubectl -n quickstart logs deployment/receiver) == *"$1"* ]]; }

# Shows that the operator still acts. The name is new, since a change to a known alert waits five minutes for its group.
await_a_new_alert() {
  kubectl apply -f - >/dev/null <<YAML
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: afterwards, namespace: quickstart}
spec: {groups: [{name: afterwards, rules: [{alert: StillWorks, expr: 'up{job="node-exporter"} == 1'}]}]}
YAML
  await is_delivered StillWorks
}
