"""The stages of gemb. These modules are internal: the command line is the public interface."""
