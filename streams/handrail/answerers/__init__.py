"""What answers the fold's questions: the analysers, the judge, leases and the clock."""
