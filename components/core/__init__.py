"""Pure logic that nodes need too. Standard library of Python 3.10 only."""
