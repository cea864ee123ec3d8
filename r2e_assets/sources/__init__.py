"""Where items come from: history, advisories, and the source as it stands."""
