"""Proves faults that we seed into a repository as it stands. Its own tests find them, and all share one survey."""
