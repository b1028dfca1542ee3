# Every target builds the environment first. It needs python3, make and a C compiler.
BIN := .venv/bin
TOOLS := $(CURDIR)/.tools
CONDA_ENV := $(TOOLS)/bootstrap/bin/python tools/conda_env.py
# This build of DAMASK starts only from a folder whose path has 255 characters.
DAMASK := $(shell python3 -c "print('$(TOOLS)/damask'.ljust(255, '_'))")
COMMA := ,
EXTRAS := dev$(if $(CUDA),$(COMMA)cuda)
ENV := .venv/.installed$(if $(CUDA),-cuda)
COUNT ?= 3474
MODELS := cnn1 cnn2 cnn3 cnn4 cnn5 cnn6 mean fraction two-point periodic
RUNS := $(addprefix runs/,$(MODELS))

.PHONY: env demo dataset test lint wheel-check bench reproduce $(RUNS)
.DELETE_ON_ERROR:

env: $(ENV)

demo: $(ENV)
	@echo "A small run: 100 RVEs of 26³ voxels solved with dolfinx, and 100 epochs of CNN1."
	$(BIN)/tqc dataset data/demo --study paper --engine dolfinx --count 100
	$(BIN)/python experiments/cnn1.py --dataset data/demo --out runs/demo --epochs 100
	$(BIN)/tqc report runs/demo --out runs/demo-report
	@echo "That was a small run, so its errors are not the paper's. The full one has 3474 RVEs and"
	@echo "300 epochs: on two cores, about ten minutes for 'make dataset', and up to an hour for"
	@echo "'python experiments/cnn1.py'."

dataset: $(ENV)
	$(BIN)/tqc dataset data/paper --study paper --engine dolfinx --count $(COUNT)

test: $(ENV) $(TOOLS)/calculix/.installed
	PATH="$$PATH:$(TOOLS)/calculix/bin" $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

lint: $(ENV) $(TOOLS)/actionlint/.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(TOOLS)/actionlint/bin/actionlint

wheel-check: $(ENV)
	tools/check_install.sh wheel

bench: $(ENV) $(TOOLS)/fans/.installed $(TOOLS)/calculix/.installed $(DAMASK)/.installed
	PATH="$$PATH:$(TOOLS)/fans/bin" $(BIN)/python experiments/bench_solver.py
	PATH="$$PATH:$(TOOLS)/calculix/bin" $(BIN)/python experiments/bench_physics.py
	PATH="$$PATH:$(DAMASK)/bin" $(BIN)/python experiments/bench_crystal.py
	$(BIN)/python experiments/bench_steps.py
	$(BIN)/python experiments/bench_scaling.py
	$(BIN)/python experiments/bench_calibration.py
	$(BIN)/python experiments/bench_dataset.py
	$(BIN)/python experiments/bench_cnn.py

# Each step continues where it stopped, and does nothing once it is finished.
reproduce: $(RUNS)
	$(BIN)/tqc report $(RUNS) --out runs/report

$(RUNS): dataset
	$(BIN)/tqc train $(@F) data/paper --out $@

$(ENV): $(TOOLS)/dolfinx/.installed pyproject.toml constraints.txt
	$(TOOLS)/dolfinx/bin/python -m venv --system-site-packages .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$(EXTRAS)]'
	$(BIN)/python -m compileall -q fem tqc_jax
	touch $@

$(TOOLS)/dolfinx/.installed: environment.yml | $(TOOLS)/bootstrap/.installed
	$(CONDA_ENV) $(@D) environment.yml
	$(@D)/bin/python -W ignore -m compileall -qq -j0 -x /test $(@D)/lib/python3.12
	touch $@

$(TOOLS)/fans/.installed: SPEC := 'fans 0.6.2.*'
# With BLIS, which conda may otherwise choose, DAMASK is four times slower.
$(DAMASK)/.installed: SPEC := 'damask-grid 3.1.0.*' 'libblas * *openblas'
$(TOOLS)/calculix/.installed: SPEC := 'calculix 2.23.*'
$(TOOLS)/actionlint/.installed: SPEC := actionlint
$(TOOLS)/%/.installed: | $(TOOLS)/bootstrap/.installed
	$(CONDA_ENV) $(@D) $(SPEC)
	touch $@

$(TOOLS)/bootstrap/.installed:
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet --constraint constraints.txt py-rattler pyyaml
	touch $@
