.PHONY: demo test lint bench bench-store accuracy accuracy-files accuracy-names soak fuzz proptest install dist wheel bench-python package test-install wasm-target

GUESTS = $(addprefix --package ,$(notdir $(wildcard policies/*)) calm paraphrase probe faulty)

# With LINT_IN_BUILD=1, as in CI, `lint` builds the workspace with Clippy as its compiler, and `test`
# reuses that build. `cargo clippy` would process every dependency a second time.
ifdef LINT_IN_BUILD
TEST_CARGO = cargo --config 'build.rustc-workspace-wrapper="$(CURDIR)/.ci/clippy"'
LINT_WORKSPACE = $(TEST_CARGO) build --locked --workspace --all-targets
else
TEST_CARGO = cargo
LINT_WORKSPACE = cargo clippy --locked --workspace --all-targets -- --deny warnings
endif

demo: wasm-target
	cargo run --locked --profile demo --bin varco -- demo

# `cargo test` does not build the Python extension module. With `--test`, this uses the same features.
test: wasm-target
	$(TEST_CARGO) build --locked --workspace --lib --test e2e
	$(TEST_CARGO) test --locked --workspace --no-fail-fast

# Guests are linted twice: natively with their tests, and as the WebAssembly that ships. The
# latter uses the directory and profile of the embedded policies, and so their compiled macros.
lint: wasm-target
	cargo fmt --all --check
	cargo fmt --manifest-path fuzz/Cargo.toml --check
	rustfmt --edition 2024 --check guest-sdk/rust/src/wasm/mod.rs guest-sdk/starters/rust/src/lib.rs tests/conformance/lib.rs
	$(LINT_WORKSPACE)
	cargo clippy --locked --target wasm32-wasip2 --profile guest --target-dir target/guests $(GUESTS) -- --deny warnings

bench: wasm-target
	cargo bench --locked --bench speed -- $(abspath $(PEERS) $(INSTALLED))

bench-store: wasm-target
	cargo bench --locked --bench store -- $(STORE)

bench-python: wheel
	$(PYTHON) -m venv --clear target/python/bench
	target/python/bench/bin/pip install --quiet "$$(echo target/wheels/*.whl)[openai-agents]"
	unshare --map-root-user --net target/python/bench/bin/python tests/bench/python_package.py $(PEERS) $(INSTALLED)

accuracy: wasm-target
	cargo bench --locked --bench accuracy -- $(abspath $(CORPORA))

FILES = 3000
accuracy-files: wasm-target
	cargo bench --locked --bench files -- --count $(FILES) $(abspath $(DIRECTORY))

TEXTS = 200
PYTHON = python3
accuracy-names: wasm-target
	cargo build --locked --release --bin varco
	$(PYTHON) tests/bench/names.py --count $(TEXTS) target/release/varco $(CORPORA) $(CODE)

SECONDS = 180
soak: wasm-target
	VARCO_SOAK_SECONDS=$(SECONDS) cargo test --locked --release --test e2e -- --nocapture --test-threads 4 server::operations::soak

# Runs each target for FUZZ_SECONDS. Its corpus is kept for the next run.
FUZZ_TARGETS = decoding edits hold_back hooks mcp wire
FUZZ_SECONDS = 600
CARGO_FUZZ = target/fuzz/tools/bin/cargo-fuzz
fuzz: export RUSTC_WRAPPER = $(CURDIR)/fuzz/rustc-wrapper
fuzz: wasm-target $(CARGO_FUZZ) fuzz/Cargo.lock
	for name in $(FUZZ_TARGETS); do \
		inputs=target/fuzz/inputs/$$name; \
		$(PYTHON) fuzz/extract_inputs.py $$name $$inputs && \
		VARCO_FUZZ_VOCABULARY=$$inputs/vocabulary.json \
		$(CARGO_FUZZ) run --dev --sanitizer none --target-dir target/fuzz $$name $$inputs/corpus -- \
			-dict=$$inputs/dictionary -max_len=2048 -max_total_time=$(FUZZ_SECONDS) || exit; \
	done

$(CARGO_FUZZ):
	cargo install --locked --debug cargo-fuzz@0.13.2 --root target/fuzz/tools

# The targets use the workspace's versions of its dependencies.
fuzz/Cargo.lock: Cargo.lock
	cp $< $@

# The seeded property tests of the parsers, for longer and from a new seed.
CASES = 25000
SEED := $(shell date +%s)
proptest: export PROPTEST_CASES = $(CASES)
proptest: export PROPTEST_RNG_SEED = $(SEED)
proptest: wasm-target
	@echo "SEED=$(SEED)"
	cargo test --locked --workspace --lib -- chain::edits
	cargo test --locked --release --test e2e -- server::proxy::fuzz streaming::any_chunking server::proxy::presets::coding_preset_round_trips

DIST = varco-$(shell cargo pkgid varco-cli | sed 's/.*@//')-$(shell rustc --print host-tuple)
dist: wasm-target
	cargo build --locked --release --bin varco
	rm -rf target/dist
	install -D --strip target/release/varco target/dist/$(DIST)/varco
	cp -r README.md CHANGELOG.md CONTRIBUTING.md LICENSE-* docs wit target/dist/$(DIST)
	cd target/dist/$(DIST) && ./varco schema >varco.schema.json && mkdir completions && \
		for shell in bash fish zsh; do ./varco completions $$shell >completions/varco.$$shell || exit; done
	tar -C target/dist --owner=0 --group=0 -czf target/dist/$(DIST).tar.gz $(DIST)

MATURIN = target/python/maturin/bin/maturin
wheel: wasm-target $(MATURIN)
	rm -rf target/wheels
	$(MATURIN) build --release --out target/wheels

target/python/maturin/bin/maturin:
	$(PYTHON) -m venv target/python/maturin
	target/python/maturin/bin/pip install --quiet 'maturin>=1.17,<2'

# In a directory for each commit, or cargo verifies against its copies of the same version's last crates.
PACKAGES = target/package/$(shell git rev-parse --short HEAD)
package:
	rm -rf target/package
	cargo package --locked --target-dir $(PACKAGES) $(addprefix --package varco-,contract matcher runtime sdk-macros sdk)

test-install: dist wheel package
	tests/install.sh

install: wasm-target
	cargo install --locked --path host/cli --target-dir target

wasm-target:
	@test -d "$$(rustc --print target-libdir --target wasm32-wasip2)" || rustup target add wasm32-wasip2
