"""The rules. Each takes a claim, which is one passage of a handoff, and yields objections."""
