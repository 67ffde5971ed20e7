"""The pipeline's steps and everything that they are made of."""

__version__ = "0.1.0"
