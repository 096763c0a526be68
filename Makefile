# Each target sets up .venv if need be: from environment.yml where micromamba, mamba or conda is
# on PATH, and with venv and pip otherwise. `make CONDA= book` forces pip.
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool) >/dev/null && echo $(tool))))
PYTHON ?= python3
PRESET ?= quick
RUN = PATH="$$PWD/.venv/bin:$$PATH"
RECENT = import sys; sys.version_info >= (3, 11) or sys.exit("This needs Python 3.11 or later, as in make PYTHON=python3.12.")

.PHONY: book test lint pytest lab

book: .venv/ready
	$(RUN) cocolib build --preset $(PRESET)

test: .venv/ready
	$(MAKE) --no-print-directory --jobs 2 lint pytest

lint: .venv/ready
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy

pytest: .venv/ready
	$(RUN) pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lab: .venv/ready
	$(RUN) cocolib copy lab
	$(RUN) jupyter lab lab/start.ipynb

.venv/ready: environment.yml pyproject.toml
ifneq ($(CONDA),)
	test -x .venv/bin/python || $(CONDA) env create --yes --quiet --prefix ./.venv --file environment.yml
else
	.venv/bin/python -c '$(RECENT)' 2>/dev/null || { $(PYTHON) -c '$(RECENT)' && $(PYTHON) -m venv --clear .venv; }
endif
	.venv/bin/python -m pip install --quiet --editable ".[lab,test]"
	.venv/bin/python -m compileall -q cocolib
	touch $@
