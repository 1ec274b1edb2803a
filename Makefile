PYTHON ?= python3
BIN := .venv/bin
# torch comes first and pinned, so that nothing else chooses a build of it.
INSTALL = $(BIN)/pip install --quiet --constraint constraints.txt

PYTEST = pytest --quiet --numprocesses auto --maxprocesses 4 --dist loadfile
VENVS ?= .venvs

.PHONY: demo docs test test-lowest test-newest lint bench

demo: .venv/.installed
	$(BIN)/mdp-lab demo

test: .venv/.installed-dev
	$(BIN)/$(PYTEST)

# The two ends of the ranges in pyproject.toml, each in a venv of its own. CI runs neither.
test-lowest test-newest: test-%: $(VENVS)/%/.installed
	$(VENVS)/$*/bin/$(PYTEST)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The site goes to build/site. A broken link or anchor fails the build.
docs: .venv/.installed-docs
	$(BIN)/python -m tools.site_pages
	$(BIN)/python -m zensical build --clean --strict

# One or more suites alone: make bench SUITES="gae solver"
bench: .venv/.installed-peers
	$(BIN)/python -m benchmarks $(SUITES)

$(BIN)/pip:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "mdp-lab needs Python 3.11 or later: set PYTHON=")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) torch
	$(INSTALL) --editable .
	touch $@

.venv/.installed-%: .venv/.installed
	$(INSTALL) --editable '.[$*]'
	touch $@

# constraints.txt pins torch at its floor. Alone, it leaves uv free to choose the lowest of all the rest.
$(VENVS)/lowest/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --constraint constraints.txt --no-deps torch uv
	$(@D)/bin/uv pip install --quiet --python $(@D) --resolution lowest-direct --editable '.[test]'
	touch $@

# No stamp is left, so each run looks for newer releases.
$(VENVS)/newest/.installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --upgrade --upgrade-strategy eager --editable '.[test]'
