PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
BROWSER := clients/browser

# The tests' processes are the parallelism, so each has one thread. They also keep the memory that they free, since
# fetching it from the system again for every large array is slow.
TEST_ENVIRONMENT := OMP_NUM_THREADS=1 POLARS_MAX_THREADS=1 PYTHONDONTWRITEBYTECODE= \
	MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=1073741824 MALLOC_TOP_PAD_=16777216
PYTEST := $(TEST_ENVIRONMENT) $(BIN)/pytest --dist worksteal

.PHONY: demo check test lint browser install

demo: install
	$(BIN)/butfor demo $(ARGS)

# The quick tier skips every test that trains a model or starts a server or another program.
check: lint
	$(PYTEST) --numprocesses 2 --quick -r fE $(ARGS)

# Four processes keep two cores busy, since many tests wait for a server.
test: lint
	$(PYTEST) --numprocesses 4 $(ARGS)

lint: .venv/dev $(BROWSER)/node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports
	npm --prefix $(BROWSER) run --silent lint

# The service ships the built client, so that only changing it takes Node.
browser: $(BROWSER)/node_modules
	npm --prefix $(BROWSER) run --silent build

install: .venv/installed

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/torch: constraints.txt | $(BIN)/pip
	deploy/install-torch.sh $(BIN)/pip
	touch $@

.venv/installed: pyproject.toml .venv/torch
	$(INSTALL) --editable .
	touch $@

.venv/dev: pyproject.toml clients/python/pyproject.toml .venv/torch
	$(INSTALL) --editable '.[dev]' --editable clients/python
	touch $@ .venv/installed

$(BROWSER)/node_modules: $(BROWSER)/package-lock.json
	npm --prefix $(BROWSER) ci --silent
	touch $@
