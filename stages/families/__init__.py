"""The model families, each in a folder, and in `common` what they share."""
