# Every target sets up what it needs in $(VENV). Only Python 3.15+ and make are required.
PYTHON ?= python3
VENV ?= .venv
# More than most machines have cores to spare, because the tests mostly wait.
JOBS ?= 4
ARGS ?=

BIN := $(VENV)/bin

.PHONY: demo test lint bench campaign dev

demo: $(VENV)/installed-demo
	$(BIN)/python examples/shop/tour.py

test: dev
	$(BIN)/python -m pytest -n $(JOBS) --dist worksteal $(ARGS)

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

campaign: dev
	$(BIN)/python -m tests.campaign $(ARGS)

bench: $(VENV)/installed-all
	$(BIN)/python -m pip install --quiet --disable-pip-version-check mysqlclient
	$(BIN)/python -m benchmarks $(ARGS)

dev: $(VENV)/installed-dev

# The target is pip because a venv that failed halfway already has its python.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info >= (3, 15) else \
	"firm needs Python 3.15 or later. Name one, as in: make PYTHON=python3.15 $(MAKECMDGOALS)")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e '.[$*]'
	@touch $@
