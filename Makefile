PYTHON ?= python3
BIN := .venv/bin
# Tests start single-threaded engines, two at a time.
PYTEST := $(BIN)/pytest -n 2 --dist loadgroup
# The miniatures are built while the first tests run; a test that needs them waits.
LAB := $(BIN)/python -c "from tests.prepare import build_lab; build_lab()"
VLLM_PYTHON = $$($(BIN)/python -c "from specviz.engine.installation import require; print(require().python)")
# What `make bench` serves. On a GPU, name a real pair instead.
ENGINE ?= --model HuggingFaceTB/SmolLM2-135M-Instruct --method eagle3 -n 4 \
	--draft .cache/lab/test/eagle3 -- --dtype float32 --max-model-len 512

.PHONY: run setup setup-dev test test-quick test-vllm test-all lint gpu-check bench lab examples pictures

run: setup
	$(BIN)/specviz app $(ARGS)

setup:
	@$(PYTHON) -m scripts.setup

setup-dev:
	@$(PYTHON) -m scripts.setup --dev

test: setup-dev
	$(BIN)/python -m tests.prepare
	$(LAB) & $(PYTEST) -m "not matrix" $(ARGS) && wait $$!

test-quick: setup-dev
	$(PYTEST) -m "not engine and not browser and not matrix" $(ARGS)

# Every test of the newest vLLM, run on another official release: make test-vllm VERSION=0.37
test-vllm: export SPECVIZ_TEST_VLLM = $(VERSION)
test-vllm: setup-dev
	@[ -n "$(VERSION)" ] || { echo "Name a release: make test-vllm VERSION=0.37"; exit 2; }
	$(BIN)/python -m tests.prepare
	$(LAB) & $(PYTEST) -k "$(VERSION)" $(ARGS) && wait $$!

test-all: setup-dev
	$(BIN)/python -m tests.prepare 0.35 0.24
	$(LAB) & $(PYTEST) $(ARGS) && wait $$!

lint: setup-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

gpu-check: setup
	$(VLLM_PYTHON) -m gpu_check $(ARGS)

bench: setup-dev
	$(VLLM_PYTHON) -m lab --profile test
	$(VLLM_PYTHON) -m benchmarks.probe_cost
	$(BIN)/python -m benchmarks.throughput $(ENGINE)
	$(BIN)/python -m benchmarks.throughput --arms probs no-probe detailed --seconds 180 $(ENGINE)
	for name in recorder size scale pages page_scaling player live_delay slowed_phase estimate \
		sweep alarms watch; do \
		$(BIN)/python -m benchmarks.$$name || failed="$$failed $$name"; done; \
		[ -z "$$failed" ] || { echo "Failed:$$failed"; exit 1; }

lab: setup
	$(VLLM_PYTHON) -m lab

examples: lab
	$(BIN)/python -m scripts.record_examples
	$(BIN)/python -m scripts.record_watch

pictures: setup-dev
	$(BIN)/python -m scripts.pictures
