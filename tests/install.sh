#!/usr/bin/env bash
# Installs the last commit as a user would, and runs each install outside the checkout.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'jobs -p | xargs -r kill; rm -rf "$work"' EXIT
# Not the checkout's own, where cargo would take an earlier commit's crates for this one's.
export CARGO_TARGET_DIR=$work/target VARCO_CACHE_DIR=$work/cache

first_line() {
    until [[ -s $1 ]]; do
        kill -0 $!
        sleep 0.2
    done
    head -n 1 "$1"
}

try() {
    cd "$(mktemp -d -p "$work")"
    "$1" demo | grep "The shop paid back"
    "$1" init
    printf '[server]\nlisten = "127.0.0.1:0"\n' >>varco.toml
    "$1" serve --json >said &
    url=$(first_line said | cut -d '"' -f 4)
    curl -sf "$url/v1/check" -d '{"layer": "input", "text": "4111 1111 1111 1111"}' | grep -F "[CARD]"
    curl -sf "$url/console/sign-in" | grep -c "Sign in"
    kill $!
    wait $!
}

# Installs the requirement $1 into a new virtual environment.
try_python() {
    cd "$(mktemp -d -p "$work")"
    python3 -m venv environment
    environment/bin/pip install --quiet "$1"
    printf '[[policy]]\nuse = "pii"\n' >varco.toml
    environment/bin/python - <<'END' | grep -F "allow My card is [CARD]"
import varco

with varco.Guard.from_file("varco.toml") as guard, guard.begin(user="u-1") as interaction:
    decision = interaction.input("My card is 4111 1111 1111 1111")
    print(decision.outcome, decision.content)
END
}

cd "$work"
tar -xf "$checkout"/target/dist/*.tar.gz
try "$work"/varco-*/varco

cargo install --locked --git "file://$checkout" --root "$work/root" varco-cli
try "$work/root/bin/varco"

try_python "$checkout"/target/wheels/varco-*-abi3-*.whl
try_python "git+file://$checkout"
environment/bin/pip install --quiet "varco[openai-agents]"
environment/bin/python "$checkout/examples/openai-agents/shop.py" | grep "paid back 120"

cp -r "$checkout/examples/axum" "$work/service"
cd "$work/service"
sed -i "s|path = \"[^\"]*\"|git = \"file://$checkout\"|" Cargo.toml
cargo test --release
