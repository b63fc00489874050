PYTHON ?= python3

.PHONY: demo test lint

demo: .venv-demo/ready
	.venv-demo/bin/prompttrans predict demo/tickets.csv --examples demo/examples.csv -o demo/predictions.csv
	@head -n 6 demo/predictions.csv

test: .venv/ready
	.venv/bin/pytest

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

.venv-demo/ready: PACKAGE = .
.venv/ready: PACKAGE = .[all,dev]
.venv-demo/ready .venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --constraint constraints.txt --editable "$(PACKAGE)"
	touch $@
