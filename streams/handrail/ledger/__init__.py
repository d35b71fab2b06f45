"""How records are encoded, stored and read, and the views of the ledger that readers share."""
