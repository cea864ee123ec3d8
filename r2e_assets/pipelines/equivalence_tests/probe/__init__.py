"""Runs inside the sandbox, as the package `r2e_probe`: standard library only, Python 3.8+."""
