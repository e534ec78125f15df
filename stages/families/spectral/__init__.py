"""`--model spectral`: vectors from a few sparse products, with no gradients."""
