QUALITY_PEERS := runs/quality-peers
PRONE_COMMIT := 873630a5943f3eba8f4bbc9751fdf16af98d2171
.PHONY: bench-quality

$(QUALITY_PEERS)/.ready:
	$(PYTHON) -m venv --clear $(QUALITY_PEERS)
	$(QUALITY_PEERS)/bin/pip install --quiet implicit pycleora pecanpy scikit-learn networkx
	git clone --quiet https://github.com/THUDM/ProNE $(QUALITY_PEERS)/ProNE
	git -C $(QUALITY_PEERS)/ProNE checkout --quiet $(PRONE_COMMIT)
	touch $@

bench-quality: $(READY) $(QUALITY_PEERS)/.ready
	$(BIN)/python -m benchmarks.quality --data '$(DATA)' --peer $(QUALITY_PEERS) --work runs/$@ $(PARTS)
