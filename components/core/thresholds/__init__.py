"""Baselines, noise and floors."""
