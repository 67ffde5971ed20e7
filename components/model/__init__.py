"""The configuration, the plan and the run record."""
