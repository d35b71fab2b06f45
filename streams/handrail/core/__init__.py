"""Events, policy, the fold, entries and hashes. Nothing here does I/O or reads a clock."""
