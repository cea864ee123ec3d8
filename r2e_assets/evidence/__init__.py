"""Runs tests to find out what a change does, and decides from their outcomes which of them grade it."""
