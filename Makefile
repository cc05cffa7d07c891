# Each target installs what it needs. All but `image` need micromamba, and all but it and `dist` root on Debian 12 or later.

CARGO ?= cargo
# Outside data: upstream's recorded output, its CRDs, and real releases of other operators.
SHARED ?= ../shared
TEST_THREADS ?= 5
OLDEST_KUBERNETES = $(shell sed -nE 's/^kubeVersion: ">=([0-9]+\.[0-9]+).*/\1/p' manifests/helm/Chart.yaml)
TARGET := $(or $(CARGO_TARGET_DIR),target)
HOST = $(shell rustc --print host-tuple)
DEBUG := $(TARGET)/debug/narthex
STATIC = $(TARGET)/$(HOST)/release/narthex
DIST := $(TARGET)/dist
# Where a release's image and its other files will be found.
IMAGE ?= registry.example.com/narthex
DOWNLOADS ?= https://example.com/narthex

# BINARY=PATH makes a target use that binary, and build none.
built = $(if $(BINARY),,$(1))

.PHONY: help demo demo-down test test-oldest e2e image dist dist-platform dist-test bench lint conformance generate debug static cargo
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

# Three tests need admission policies, which that version lacks. The fourth needs a server that knows every pod field.
test-oldest: cargo ## Run the controller tests against the oldest Kubernetes that the chart accepts
	LAB_KUBERNETES=$(OLDEST_KUBERNETES) tests/lab/lab install >/dev/null
	LAB_KUBERNETES=$(OLDEST_KUBERNETES) PATH="$$(tests/lab/lab install):$$PATH" $(CARGO) test --locked --test controller -- \
	  --test-threads $(TEST_THREADS) --skip a_mutating_policy --skip a_policy_that_refuses --skip a_new_version_gets \
	  --skip two_specs_are_the_same

e2e: cargo $(call built,debug) ## Run the tests that need real pods
	CARGO="$(CARGO)" tests/e2e/run $(or $(BINARY),$(DEBUG))

image: $(call built,static) ## Write target/image.tar, named narthex:dev, without Docker
	mkdir -p $(TARGET)
	tests/lab/image $(or $(BINARY),$(STATIC)) $(TARGET)/image.tar
	echo "==> Wrote $(TARGET)/image.tar (narthex:dev)"

dist: dist-platform ## Write a release for this machine into target/dist; IMAGE and DOWNLOADS say where it will be
	IMAGE="$(IMAGE)" DOWNLOADS="$(DOWNLOADS)" release/common $(DIST)
	echo "==> Wrote $(DIST):" && ls -1 $(DIST)

dist-platform: $(call built,static)
	rm -rf $(DIST)
	IMAGE="$(IMAGE)" release/platform $(or $(BINARY),$(STATIC)) $(DIST)

dist-test: dist ## Install that release with real pods, and upgrade the last one to it
	tests/release/install $(DIST)
	tests/release/upgrade $(DIST)

bench: $(call built,static) ## Measure memory, speed and API requests; BENCH=NAME... picks from tests/bench/run
	tests/bench/run $(or $(BINARY),$(STATIC)) $(BENCH)

# --all-targets leaves out the end-to-end tests, even when they are named beside it.
lint: cargo ## Run rustfmt, clippy, the layout checks, shellcheck, ruff, mypy and actionlint
	echo "==> Checking the Rust code"
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --all-targets -- --deny warnings
	$(CARGO) clippy --locked --test e2e -- --deny warnings
	CARGO="$(CARGO)" .ci/lint-layout
	.ci/lint-scripts

conformance: $(call built,debug) ## Compare with prometheus-operator's recorded output, in SHARED
	tests/conformance/run $(or $(BINARY),$(DEBUG)) $(SHARED) $(CHECKS)

generate: $(call built,debug) ## Write the files that are made from the code: CRDs, the reference, manifests
	$(or $(BINARY),$(DEBUG)) crds --output-dir manifests/helm/crds
	cd crds && ln -sf ../manifests/helm/crds/*.yaml .
	$(or $(BINARY),$(DEBUG)) crds --reference >docs/reference.md
	PATH="$$(tests/lab/lab install):$$PATH" manifests/generate $(or $(BINARY),$(DEBUG))

debug: cargo
	echo "==> Building $(DEBUG)"
	$(CARGO) build --locked

# Naming the target keeps the flag away from the macros that run in the compiler. macOS has no static programs.
static: cargo
	echo "==> Building $(STATIC) (some minutes, the first time)"
	RUSTFLAGS="$(if $(findstring linux,$(HOST)),-C target-feature=+crt-static)" $(CARGO) build --locked --release --target $(HOST)

cargo:
	command -v $(CARGO) >/dev/null || { echo "This needs Rust 1.95 or later: see https://rustup.rs" >&2; exit 1; }
	command -v cc >/dev/null || tests/lab/packages gcc libc6-dev
