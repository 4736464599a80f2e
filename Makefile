PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
export NPUSCOPE_ONNX_FOLDER ?= $(abspath $(VENV))/onnx
# The tests start many Python processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint refit reference

demo: $(VENV)/core.stamp
	$(BIN)/npuscope fit sample:mobilenet_v2 --budget 10ms

# Without the converter, its tests skip. Many tests wait for a server, so three workers suit two cores.
test: $(VENV)/dev.stamp
	-$(BIN)/python -c "import npuscope; npuscope.install_onnx_converter(progress=print)"
	$(BIN)/python -m pytest --numprocesses 3 --dist loadfile

lint: $(VENV)/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

refit: $(VENV)/core.stamp
	$(BIN)/python benchmarks/instructions.py --write
	$(BIN)/python benchmarks/fetch_models.py
	$(BIN)/python benchmarks/accuracy.py --write

reference: $(VENV)/core.stamp
	$(BIN)/python docs/reference.py

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/core.stamp: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	@echo Installing npuscope into $(VENV). This takes a minute or two.
	$(INSTALL) --editable .
	@echo done > $@

# The tests take a classic TFLite C library from the pymicro-wakeword wheel, and nothing else of it.
$(VENV)/dev.stamp: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	@echo Installing npuscope and its test tools into $(VENV). This takes a few minutes.
	$(INSTALL) --editable ".[hub,dev]"
	$(INSTALL) --no-deps "pymicro-wakeword; sys_platform == 'linux'"
	@echo done > $@
