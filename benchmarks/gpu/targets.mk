.PHONY: check-gpu

# It installs nothing. `make setup` may have chosen a torch for the CPU, so PYTHON can name another.
check-gpu:
	$(if $(and $(filter file,$(origin PYTHON)),$(wildcard $(READY))),$(BIN)/python,$(PYTHON)) -m benchmarks.gpu
