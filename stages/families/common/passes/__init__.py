"""What the models that are computed in a few passes, with no epochs, share."""
