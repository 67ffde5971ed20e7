"""What runs in a rank's process: the only code that imports torch."""
