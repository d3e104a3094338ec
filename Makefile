PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lowest

demo: .venv/installed
	rm -rf runs/demo
	$(BIN)/turncoat audit zoo:3m-qmix --preset quick --out runs/demo

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# The oldest release of everything that pyproject.toml allows. It uses the PyTorch of $(PYTHON), if
# that is the oldest one too.
lowest:
	$(PYTHON) -m venv --clear --system-site-packages build/lowest
	$(PYTHON) tests/support/lowest.py > build/lowest/constraints.txt
	build/lowest/bin/python -m pip install --quiet --no-compile --constraint build/lowest/constraints.txt \
		".[envs,onnx,ray,tensorboard,vmas]" mpe2 pytest
	build/lowest/bin/python -m pytest -m "" tests/project/test_lowest.py tests/store/test_released_files.py \
		tests/store/test_identity.py tests/util

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
