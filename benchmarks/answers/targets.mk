IMPLICIT ?= runs/implicit
.PHONY: bench-answers

$(IMPLICIT)/.ready:
	$(PYTHON) -m venv --clear $(IMPLICIT)
	$(IMPLICIT)/bin/pip install --quiet implicit
	touch $@

bench-answers: $(READY) $(IMPLICIT)/.ready
	$(FULL_BLAS) $(BIN)/python -m benchmarks.answers --data '$(DATA)' --peer $(IMPLICIT) --work runs/$@ $(PARTS)
