#!/usr/bin/env bash
# Trains LeNet on Fashion-MNIST in a daemon of its own, saves it sealed, loads it into a new session and scores
# it. Fails below 90% test accuracy. BUILD names the build folder, and FASHION_MNIST the data's.
set -euo pipefail
export LC_ALL=C

examples=$(dirname "$0")
build=${BUILD:-$examples/../build}
data=${FASHION_MNIST:-/usr/share/datasets/fashion-mnist}
required_percent=90

folder=$(mktemp -d)
daemon=''
clean_up() {
    if [[ $daemon ]] && kill "$daemon" 2>/dev/null; then
        wait "$daemon" || true
    fi
    rm -rf "$folder"
}
trap clean_up EXIT

fail() {
    echo "demo: $*" >&2
    exit 1
}

sealnet() {
    "$build/sealnet" "$@" --state-dir "$folder/state"
}

# In a session of its own, so that Ctrl-C reaches only the command line, which still needs the daemon.
setsid "$build/sealnetd" --state-dir "$folder/state" --listen 127.0.0.1:0 2>"$folder/log" &
daemon=$!
until [[ -s $folder/state/endpoint ]]; do
    kill -0 "$daemon" 2>/dev/null || fail "the daemon did not start: $(cat "$folder/log")"
    sleep 0.05
done
echo "The daemon listens on $(cat "$folder/state/endpoint")."

"$build/sealnet" keygen --out "$folder/owner.key" >/dev/null
echo "Training LeNet on Fashion-MNIST for two epochs. The weights never leave the daemon in plain."
trained=$(sealnet train --network "$examples/lenet.json" --epochs 2 --seed 1 --out "$folder/lenet.age" \
    --owner "$folder/owner.key" \
    --data "$data/train-images-idx3-ubyte.gz" --labels "$data/train-labels-idx1-ubyte.gz")
[[ $trained =~ in\ ([0-9.]+)\ s ]] || fail "training ended with: $trained"
seconds=${BASH_REMATCH[1]}

echo "Saved it sealed: $(wc -c <"$folder/lenet.age") bytes of $(head -n 1 "$folder/lenet.age")."
echo "Loading that into a new session, and scoring the test images."
scored=$(sealnet evaluate --model "$folder/lenet.age" \
    --data "$data/t10k-images-idx3-ubyte.gz" --labels "$data/t10k-labels-idx1-ubyte.gz")
[[ $scored =~ accuracy\ ([0-9.]+%\ \(([0-9]+)\ of\ ([0-9]+)\)) ]] || fail "scoring ended with: $scored"

echo
echo "Test accuracy: ${BASH_REMATCH[1]}"
echo "Training time: $seconds s"
((100 * BASH_REMATCH[2] >= required_percent * BASH_REMATCH[3])) || fail "that is below $required_percent%"
