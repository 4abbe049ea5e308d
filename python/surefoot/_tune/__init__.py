"""Searching for settings with Optuna, which is imported only when a search begins."""
