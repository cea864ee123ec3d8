"""Git and the remote services."""
