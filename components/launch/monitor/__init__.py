"""Creating, following and removing a launch's objects."""
