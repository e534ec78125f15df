QUALITY_PEERS := runs/quality-peers
PRONE_COMMIT := 873630a5943f3eba8f4bbc9751fdf16af98d2171
.PHONY: bench-quality

$(QUALITY_PEERS)/.ready:
	$(PYTHON) -m venv --clear $(QUALITY_PEERS)
	$(QUALITY_PEERS)/bin/pip install --quiet implicit pycleora pecanpy scikit-learn networkx
	git clone --quiet https://github.com/THUDM/ProNE $(QUALITY_PEERS)/ProNE
	git -C $(QUALITY_PEERS)/ProNE checkout --quiet $(PRONE_COMMIT)
	touch $@

# RecTools needs an older numpy, and its own fork of implicit.
$(QUALITY_PEERS)/rectools/.ready: $(QUALITY_PEERS)/.ready
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet $(TORCH) 'rectools[torch]'
	touch $@

# PyClause needs a C++ compiler, and its rule learner Java.
$(QUALITY_PEERS)/pyclause/.ready: $(QUALITY_PEERS)/.ready
	$(PYTHON) -m venv --clear $(@D)
	git clone --quiet https://github.com/symbolic-kg/PyClause $(@D)/source
	git -C $(@D)/source checkout --quiet 87c82ec
	$(@D)/bin/pip install --quiet $(@D)/source
	touch $@

$(QUALITY_PEERS)/pyg/.ready: $(QUALITY_PEERS)/.ready
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet $(TORCH) torch_geometric pyarrow
	touch $@

bench-quality: $(READY) $(foreach peer,rectools pyclause pyg,$(QUALITY_PEERS)/$(peer)/.ready)
	$(FULL_BLAS) $(BIN)/python -m benchmarks.quality --data '$(DATA)' --peer $(QUALITY_PEERS) --work runs/$@ \
		$(if $(MINUTES),--minutes $(MINUTES)) $(PARTS)
