#!/bin/sh
# Writes ../samples again with the real promptfoo and Inspect. Run it on Linux, with Node 22.22 or later:
#
#     sh remake.sh TOOLS_FOLDER
#
# The tools are installed in TOOLS_FOLDER unless they are there. They call out even with telemetry off,
# so they run in a network namespace that has only loopback.
set -eu
evals=$(cd "$(dirname "$0")" && pwd)
samples=$evals/../samples

if [ "$1" != --offline ]; then
    tools=$(realpath "$1")
    [ -d "$tools/pf" ] || npm install --prefix "$tools/pf" promptfoo@0.126.0
    [ -d "$tools/insp" ] || { python3 -m venv "$tools/insp" && "$tools/insp/bin/pip" install inspect-ai==0.3.299; }
    exec unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' sh sh "$0" --offline "$tools"
fi

tools=$2
work=$(mktemp -d)
cp "$evals"/* "$work"
cd "$work"
export HOME="$work" PATH="$tools/pf/node_modules/.bin:$tools/insp/bin:$PATH"
export PROMPTFOO_DISABLE_TELEMETRY=1 PROMPTFOO_DISABLE_UPDATE=1 PROMPTFOO_FAILED_TEST_EXIT_CODE=0
node server.js &
server=$!
trap 'kill $server; rm -r "$work"' EXIT
mkdir out

run_promptfoo() {
    name=$1 && shift
    promptfoo eval --no-table --no-progress-bar -j 1 -o "out/promptfoo-$name.json" "$@"
}
run_promptfoo before -c gate.yaml --repeat 10 --no-cache
BROKEN=1 run_promptfoo after -c gate.yaml --repeat 10 --no-cache
run_promptfoo once -c gate.yaml --no-cache
run_promptfoo matrix -c matrix.yaml --repeat 6 --no-cache
run_promptfoo traps -c traps.yaml --repeat 2 --no-cache
run_promptfoo cached -c cached.yaml
run_promptfoo cached -c cached.yaml
STOP_AFTER=4 run_promptfoo stopped -c gate.yaml --repeat 3 --no-cache || true
promptfoo export eval latest -o out/promptfoo-stopped.json

run_inspect() {
    name=$1 && shift
    env --default-signal=INT inspect eval "$@" --display none --log-dir logs --log-format "${name#*.}" || true
    mv logs/*."${name#*.}" "out/inspect-$name"
}
run_inspect before.eval tasks.py@support --epochs 10
BROKEN=1 run_inspect after.eval tasks.py@support --epochs 10
run_inspect unnamed.json tasks.py@unnamed --epochs 4
BROKEN=1 run_inspect reversed.json tasks.py@unnamed --epochs 4 -T reverse=true
TOKEN=made-up-83d1e6b05a9c run_inspect traps.json tasks.py@traps
run_inspect cached.eval tasks.py@support -T cache=true
run_inspect cached.eval tasks.py@support -T cache=true
STOP_AFTER=4 STOP_WITH=SIGINT run_inspect cancelled.eval tasks.py@support --epochs 3 --max-samples 1
STOP_AFTER=4 STOP_WITH=SIGKILL run_inspect killed.eval tasks.py@support --epochs 3 --max-samples 1 --log-buffer 1

python scrub.py out "$samples" "$tools" "$work"
