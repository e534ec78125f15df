PEER := runs/peer
.PHONY: bench-embeddings bench-scale

# PyTorch-BigGraph's own pins are years old, so its needs are named here.
$(PEER)/.ready:
	$(PYTHON) -m venv $(PEER)
	$(PEER)/bin/pip install --quiet $(TORCH) numpy attrs h5py tqdm 'setuptools<80'
	$(PEER)/bin/pip install --quiet --no-deps torchbiggraph==1.0.0
	touch $@

bench-embeddings bench-scale: bench-%: $(READY) $(PEER)/.ready
	$(BIN)/python -m benchmarks.$* --data '$(DATA)' --peer $(PEER) --work runs/$@ $(PARTS)
