"""Stand-ins for the training operators: each makes the objects that the real controller would."""
