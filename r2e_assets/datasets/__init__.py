"""Dataset folders and the Hub. What they list is a projection of the ledger."""
