"""The clients of remote services: forges, OSV, models and the Hub."""
