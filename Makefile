# Each target installs what it needs. All but `image` need root on Debian 12 or later, and micromamba.

CARGO ?= cargo
# Outside data: upstream's recorded output, its CRDs, and real releases of other operators.
SHARED ?= ../shared
TEST_THREADS ?= 5
TARGET := $(or $(CARGO_TARGET_DIR),target)
HOST = $(shell rustc --print host-tuple)
DEBUG := $(TARGET)/debug/narthex
STATIC = $(TARGET)/$(HOST)/release/narthex

# BINARY=PATH makes a target use that binary, and build none.
built = $(if $(BINARY),,$(1))

.PHONY: help demo demo-down test e2e image bench lint conformance generate debug static cargo
.SILENT:

help:
	sed -nE 's/^([a-z0-9-]+):.*## (.*)/\1\t\2/p' Makefile | expand -t 14

demo: $(call built,static) ## Start a throwaway cluster with the operator and the quick start
	tests/lab/demo $(or $(BINARY),$(STATIC))

demo-down: ## Remove that cluster
	tests/lab/demo --down

# Most tests wait for a cluster, so more run at once than a small machine has cores.
test: cargo ## Run the unit tests, and those against a real API server
	tests/lab/lab install >/dev/null
	echo "==> Running the unit and controller tests"
	PATH="$$(tests/lab/lab install):$$PATH" $(CARGO) test --locked --no-fail-fast -- --test-threads $(TEST_THREADS)

e2e: cargo $(call built,debug) ## Run the tests that need real pods
	CARGO="$(CARGO)" tests/e2e/run $(or $(BINARY),$(DEBUG))

image: $(call built,static) ## Write target/image.tar, named narthex:dev, without Docker
	mkdir -p $(TARGET)
	tests/lab/image $(or $(BINARY),$(STATIC)) $(TARGET)/image.tar
	echo "==> Wrote $(TARGET)/image.tar (narthex:dev)"

bench: $(call built,static) ## Measure memory, speed and API requests; BENCH=NAME... picks from tests/bench/run
	tests/bench/run $(or $(BINARY),$(STATIC)) $(BENCH)

# --all-targets leaves out the end-to-end tests, even when they are named beside it.
lint: cargo ## Run rustfmt, clippy, the layout checks, shellcheck, ruff and mypy
	echo "==> Checking the Rust code"
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --all-targets -- --deny warnings
	$(CARGO) clippy --locked --test e2e -- --deny warnings
	CARGO="$(CARGO)" .ci/lint-layout
	.ci/lint-scripts

conformance: $(call built,debug) ## Compare with prometheus-operator's recorded output, in SHARED
	tests/conformance/run $(or $(BINARY),$(DEBUG)) $(SHARED) $(CHECKS)

generate: $(call built,debug) ## Write the files that are made from the code: CRDs, the reference, manifests
	$(or $(BINARY),$(DEBUG)) crds --output-dir crds
	$(or $(BINARY),$(DEBUG)) crds --reference >docs/reference.md
	PATH="$$(tests/lab/lab install):$$PATH" manifests/generate $(or $(BINARY),$(DEBUG))

debug: cargo
	echo "==> Building $(DEBUG)"
	$(CARGO) build --locked

# Naming the target keeps the flag away from the macros that run in the compiler.
static: cargo
	echo "==> Building $(STATIC) (some minutes, the first time)"
	RUSTFLAGS="-C target-feature=+crt-static" $(CARGO) build --locked --release --target $(HOST)

cargo:
	command -v $(CARGO) >/dev/null || { echo "This needs Rust 1.95 or later: see https://rustup.rs" >&2; exit 1; }
	command -v cc >/dev/null || tests/lab/packages gcc libc6-dev
