# Each target sets up what it needs in $(VENV). The only requirement is Python 3.11 or later;
# test-kafka, chaos and bench start Apache Kafka, so they also need Java 17 and Maven.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
UV := $(BIN)/uv
# Set HANDRAIL_TEST_BROKERS to use a Kafka of your own.
WITH_KAFKA := $(if $(HANDRAIL_TEST_BROKERS),,$(BIN)/python -m scripts.kafka_cluster --)
PYTEST := $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

.PHONY: demo test test-kafka lint chaos bench lock

demo: $(VENV)/.base
	@$(BIN)/handrail demo

test: $(VENV)/.dev
	$(PYTEST) $(ARGS)

test-kafka: $(VENV)/.dev
	$(WITH_KAFKA) $(PYTEST) -m stream $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

chaos: $(VENV)/.dev
	$(BIN)/python -m tests.chaos $(ARGS)

bench: $(VENV)/.dev
	$(WITH_KAFKA) $(BIN)/python -m benchmarks $(ARGS)

COMPILE := $(UV) pip compile -q pyproject.toml --universal --python-version 3.11 \
	--generate-hashes --no-annotate --custom-compile-command "make lock"
# Every extra but `judge`, whose PyTorch takes gigabytes.
TESTED_EXTRAS := pdf s3 web mcp langgraph openai-agents

lock: $(UV)
	$(COMPILE) --group dev $(TESTED_EXTRAS:%=--extra %) -o requirements/dev.txt
	$(COMPILE) -c requirements/dev.txt -o requirements/base.txt

$(UV):
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q --disable-pip-version-check uv

$(VENV)/.%: requirements/%.txt pyproject.toml | $(UV)
	$(UV) pip install -q -p $(VENV) --compile-bytecode -r $<
	$(UV) pip install -q -p $(VENV) --no-deps -e .
	@touch $@
