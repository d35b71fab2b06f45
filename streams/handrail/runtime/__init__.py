"""What drives the fold: the Faust worker, the in-process engine and the embedded stack."""
