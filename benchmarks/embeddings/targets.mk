PEER := runs/peer
# PyTorch-BigGraph's last wheel is from 2019. PBG may also name a folder with a copy of its source.
PBG ?= git+https://github.com/facebookresearch/PyTorch-BigGraph@6fccd3f
.PHONY: bench-embeddings

$(PEER)/.ready:
	$(PYTHON) -m venv $(PEER)
	$(PEER)/bin/pip install --quiet $(TORCH) numpy attrs h5py tqdm 'setuptools<80' wheel
	$(PEER)/bin/pip install --quiet --no-deps --no-build-isolation '$(PBG)' || { \
		echo 'Clone github.com/facebookresearch/PyTorch-BigGraph, and give its folder as PBG=' >&2; \
		exit 1; }
	touch $@

bench-embeddings: $(READY) $(PEER)/.ready
	$(FULL_BLAS) $(BIN)/python -m benchmarks.embeddings --data '$(DATA)' --peer $(PEER) --work runs/$@ $(PARTS)
