SAMPLERS := runs/samplers
DGL := runs/dgl
.PHONY: bench-sampling

# The compiled samplers come from conda-forge, and each needs another version of torch.
$(SAMPLERS)/.ready: packages = pyg-lib pytorch_geometric
$(DGL)/.ready: packages = dgl torchdata=0.7.1
$(SAMPLERS)/.ready $(DGL)/.ready:
	micromamba create --yes --quiet --prefix $(abspath $(@D)) --channel conda-forge \
		python=3.11 'pytorch=*=cpu*' $(packages)
	touch $@

bench-sampling: $(READY) $(SAMPLERS)/.ready $(DGL)/.ready
	$(BIN)/python -m benchmarks.sampling --data '$(DATA)' --peer $(SAMPLERS) --work runs/$@ $(PARTS)
