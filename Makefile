# Each target sets up what it needs in $(VENV). The only requirement is Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
UV := $(BIN)/uv

.PHONY: demo test lint chaos bench lock

demo: $(VENV)/.base
	@$(BIN)/handrail demo

test: $(VENV)/.dev
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

chaos: $(VENV)/.dev
	$(BIN)/python -m tests.chaos $(ARGS)

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks $(ARGS)

COMPILE := $(UV) pip compile -q pyproject.toml --universal --python-version 3.11 \
	--generate-hashes --no-annotate --custom-compile-command "make lock"
# Every extra but `judge`, whose PyTorch takes gigabytes.
TESTED_EXTRAS := pdf web mcp langgraph openai-agents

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
