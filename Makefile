PYTHON ?= python3
VENV ?= .venv

.PHONY: paper test lint

paper: $(VENV)/.installed
	$(VENV)/bin/bayesrank paper --out paper_figures

test: $(VENV)/.installed
	$(VENV)/bin/pytest -q -n auto --dist loadfile

lint: $(VENV)/.installed
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --editable ".[dev]"
	touch $@
