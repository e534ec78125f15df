PYTHON ?= python3
VENV ?= .venv
DATA ?= ../shared/data
TORCH := torch==2.13.0
BIN := $(VENV)/bin
READY := $(VENV)/.ready
PEER := runs/peer
SOLVERS := runs/solvers
SAMPLERS := runs/samplers
DGL := runs/dgl
RECIPES := embed mpi dpu nightly whole-system

.PHONY: setup demo $(RECIPES) test test-all lint bench-embeddings bench-scale bench-optimize bench-gossip \
	bench-sampling bench-system clean

setup: $(READY)

# One exact torch goes in first, so that pip takes the build that the machine offers for it.
$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet $(TORCH)
	$(BIN)/pip install --quiet --editable '.[dev,mpi]'
	touch $@

demo: $(READY)
	$(BIN)/gemb partition sample_data/edges.tsv --holdout 0.05 --partitions 4 \
		--features sample_data/features.parquet --labels sample_data/labels.tsv --out runs/demo/graph
	$(BIN)/gemb order runs/demo/graph --buffer 3 --dim 128 --out runs/demo/order
	$(BIN)/gemb train-embeddings runs/demo/graph --order runs/demo/order --dim 128 --out runs/demo/model
	$(BIN)/gemb evaluate runs/demo/model --graph runs/demo/graph
	$(BIN)/gemb predict runs/demo/model --near git

# With no EDGES a recipe runs on the sample graph, at a size that takes seconds. Variables of the
# command line reach it unexpanded, through MAKEFLAGS.
given := $(foreach name,$(.VARIABLES),$(if $(findstring command,$(origin $(name))),$(name)))
unexport $(given) given
unless_given = $(if $(filter undefined,$(origin $1)),$1='$2')
sample = $(call unless_given,EDGES,sample_data/edges.tsv) \
	$(call unless_given,FEATURES,sample_data/features.parquet) \
	$(call unless_given,LABELS,sample_data/labels.tsv) \
	$(call unless_given,DIM,16) $(call unless_given,PARTITION_FLAGS,--partitions 6) \
	$(call unless_given,ORDER_FLAGS,--buffer 3) $(call unless_given,FIT_FLAGS,--l2 0.001) \
	$(call unless_given,MIN,mrr=0.1)

$(RECIPES): $(READY)
	@$(MAKE) --no-print-directory -f recipes/$@.mk $(call unless_given,GEMB,$(abspath $(BIN))/gemb) \
		$(call unless_given,OUT,runs/$@) $(if $(filter undefined,$(origin EDGES)),$(sample))

test: $(READY)
	$(BIN)/pytest --quiet --numprocesses 2 -m 'not slow'

test-all: $(READY)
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

# The compiled samplers come from conda-forge, and each needs another version of torch.
$(SAMPLERS)/.ready: packages = pyg-lib pytorch_geometric
$(DGL)/.ready: packages = dgl torchdata=0.7.1
$(SAMPLERS)/.ready $(DGL)/.ready:
	micromamba create --yes --quiet --prefix $(abspath $(@D)) --channel conda-forge \
		python=3.11 'pytorch=*=cpu*' $(packages)
	touch $@

# PARTS picks some of a benchmark's parts: make bench-scale PARTS="growth kills"
bench-embeddings bench-scale: bench-%: $(READY) $(PEER)/.ready
	$(BIN)/python -m recipes.bench.$* --data '$(DATA)' --peer $(PEER) --work runs/$@ $(PARTS)

bench-optimize bench-gossip: bench-%: $(READY) $(SOLVERS)/.ready
	$(BIN)/python -m recipes.bench.$* --data '$(DATA)' --peer $(SOLVERS) --work runs/$@ $(PARTS)

bench-sampling: $(READY) $(SAMPLERS)/.ready $(DGL)/.ready
	$(BIN)/python -m recipes.bench.sampling --data '$(DATA)' --peer $(SAMPLERS) --work runs/$@ $(PARTS)

bench-system: $(READY)
	$(BIN)/python -m recipes.bench.system --work runs/$@ $(PARTS)

clean:
	rm -rf runs build dist
