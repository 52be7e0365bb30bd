PYTHON ?= python3
BIN := .venv/bin
LIGHT := .venv/.light
READY := .venv/.ready
# Most installed modules are never imported, and compiling them all would double the time.
INSTALL := $(BIN)/pip install --quiet --no-compile
# With bytecode switched off, each of the commands that the tests start would compile the whole source again.
PYTEST := PYTHONDONTWRITEBYTECODE= OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

.PHONY: test quick chromium lint benchmarks pins site

test: $(READY) chromium
	$(PYTEST)

# Once its small environment is built, this needs no network. It never needs torch.
quick: $(LIGHT)
	$(PYTEST) --quiet -m "not slow"

# The pages are tested in a real browser. Where none can be installed, those tests skip and say why.
chromium:
	@if ! command -v chromium >/dev/null && command -v apt-get >/dev/null && [ "$$(id -u)" = 0 ]; then \
		apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends chromium \
			|| echo "Chromium could not be installed, so the browser tests will skip."; \
	fi

# The reviewer's page. It needs no .venv, and the network only the first time.
site:
	$(PYTHON) site/build.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

benchmarks: $(READY)
	$(BIN)/python benchmarks/checksums.py
	$(BIN)/python benchmarks/bootstrap.py
	$(BIN)/python benchmarks/replay.py
	$(BIN)/python benchmarks/auroc.py
	$(BIN)/python benchmarks/spinefairbench.py
	$(BIN)/python benchmarks/occlusion.py
	$(BIN)/python benchmarks/occlusion_of_classifiers.py
	$(BIN)/python benchmarks/reliance.py 400
	$(BIN)/python benchmarks/labeller.py
	$(BIN)/python benchmarks/archives.py
	$(BIN)/python benchmarks/generation.py
	$(BIN)/python benchmarks/training.py
	$(BIN)/python benchmarks/interval_coverage.py
	$(BIN)/python benchmarks/damage.py
	$(BIN)/python benchmarks/repetition.py
	$(BIN)/python benchmarks/scale.py
	$(BIN)/python benchmarks/evaluate.py

pins: $(READY)
	$(BIN)/python -m counterproof.publishing.pins

$(LIGHT): pyproject.toml
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable ".[test]"
	touch $@

# torch goes in first. The default index's Linux build brings gigabytes of CUDA, and pip prefers the CPU build from
# PyTorch's own index to it. Where that index cannot be reached, pip takes the build that its own settings offer.
$(READY): $(LIGHT) requirements.txt
	$(INSTALL) --no-deps --retries 1 --timeout 15 \
		--extra-index-url https://download.pytorch.org/whl/cpu torch==2.13.0
	$(INSTALL) -r requirements.txt --editable ".[dev]"
	touch $@
