"""The pipeline's steps and everything that they are made of."""
