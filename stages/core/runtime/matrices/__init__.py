"""Products of small matrices in compiled kernels, for training and for prediction."""
