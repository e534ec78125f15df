SOLVERS := runs/solvers
.PHONY: bench-optimize bench-gossip

$(SOLVERS)/.ready:
	$(PYTHON) -m venv $(SOLVERS)
	$(SOLVERS)/bin/pip install --quiet scipy liblinear-multicore vowpalwabbit
	touch $@

bench-optimize bench-gossip: bench-%: $(READY) $(SOLVERS)/.ready
	$(BIN)/python -m benchmarks.fitting.$* --data '$(DATA)' --peer $(SOLVERS) --work runs/$@ $(PARTS)
