PYTHON ?= python3
VENV ?= .venv
DATA ?= ../shared/data
TORCH := torch==2.13.0
BIN := $(VENV)/bin
READY := $(VENV)/.ready
RECIPES := embed mpi dpu nightly whole-system

.PHONY: venv setup demo $(RECIPES) test test-all lint stubs clean

venv: $(READY)

setup: $(READY)
	$(BIN)/gemb warm-up

# One exact torch goes in first, so that pip takes the build that the machine offers for it.
$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet $(TORCH)
	$(BIN)/pip install --quiet --editable '.[dev,mpi]'
	touch $@

demo: $(READY)
	$(BIN)/gemb partition sample_data/edges.tsv --holdout 0.05 --partitions 4 \
		--labels sample_data/labels.tsv --out runs/demo/graph
	$(BIN)/gemb order runs/demo/graph --buffer 3 --dim 128 --out runs/demo/order
	$(BIN)/gemb train-embeddings runs/demo/graph --order runs/demo/order --dim 128 --out runs/demo/model
	$(BIN)/gemb evaluate runs/demo/model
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

# Editors and mypy take the Python functions' keywords from this file.
stubs: $(READY)
	$(BIN)/python -m gemb._stubs | $(BIN)/ruff format --stdin-filename gemb/commands.pyi > gemb/commands.pyi

# These two variables can hold BLAS to narrower kernels, which would slow gemb and its peers unevenly.
FULL_BLAS := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE
# PARTS picks some of a benchmark's parts: make bench-scale PARTS="growth kills"
include $(wildcard benchmarks/*/targets.mk)

clean:
	rm -rf runs build dist
