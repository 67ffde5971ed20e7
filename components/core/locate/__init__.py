"""The search for slow and dead parts."""
