"""What runs on a GPU node. Standard library of Python 3.10 only; torch in ranks/."""
