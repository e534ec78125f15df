PYTHON ?= python3
VENV ?= .venv
DATA ?= ../shared/data
TORCH := torch==2.13.0
BIN := $(VENV)/bin
GEMB := $(BIN)/gemb
READY := $(VENV)/.ready
PEER := runs/peer
SOLVERS := runs/solvers
SAMPLERS := runs/samplers

.PHONY: setup demo test lint bench-embeddings bench-scale bench-optimize bench-gossip \
	bench-sampling clean

setup: $(READY)

# One exact torch goes in first, so that pip takes the build that the machine offers for it.
$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet $(TORCH)
	$(BIN)/pip install --quiet --editable '.[dev,mpi]'
	touch $@

demo: $(READY)
	$(GEMB) partition sample_data/edges.tsv --holdout 0.05 --partitions 4 \
		--features sample_data/features.parquet --labels sample_data/labels.tsv --out runs/demo/graph
	$(GEMB) order runs/demo/graph --buffer 3 --dim 128 --out runs/demo/order
	$(GEMB) train-embeddings runs/demo/graph --order runs/demo/order --dim 128 --out runs/demo/model
	$(GEMB) evaluate runs/demo/model --graph runs/demo/graph
	$(GEMB) predict runs/demo/model --near git

test: $(READY)
	$(BIN)/pytest --quiet --numprocesses 2

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# PyTorch-BigGraph's own pins are years old, so its needs are named here.
$(PEER)/.ready:
	$(PYTHON) -m venv $(PEER)
	$(PEER)/bin/pip install --quiet $(TORCH) numpy attrs h5py tqdm 'setuptools<80'
	$(PEER)/bin/pip install --quiet --no-deps torchbiggraph==1.0.0
	touch $@

$(SOLVERS)/.ready:
	$(PYTHON) -m venv $(SOLVERS)
	$(SOLVERS)/bin/pip install --quiet scipy liblinear-multicore vowpalwabbit
	touch $@

# The compiled samplers come from conda-forge, since PyPI has no build of them.
$(SAMPLERS)/.ready:
	micromamba create --yes --quiet --prefix $(abspath $(SAMPLERS)) --channel conda-forge \
		python=3.11 'pytorch=*=cpu*' pyg-lib pytorch_geometric
	touch $@

# PARTS picks some of a benchmark's parts: make bench-scale PARTS="growth kills"
bench-embeddings bench-scale: bench-%: $(READY) $(PEER)/.ready
	$(BIN)/python -m recipes.bench.$* --data '$(DATA)' --peer $(PEER) --work runs/$@ $(PARTS)

bench-optimize bench-gossip: bench-%: $(READY) $(SOLVERS)/.ready
	$(BIN)/python -m recipes.bench.$* --data '$(DATA)' --peer $(SOLVERS) --work runs/$@ $(PARTS)

bench-sampling: $(READY) $(SAMPLERS)/.ready
	$(BIN)/python -m recipes.bench.sampling --data '$(DATA)' --peer $(SAMPLERS) --work runs/$@ $(PARTS)

clean:
	rm -rf runs build dist
