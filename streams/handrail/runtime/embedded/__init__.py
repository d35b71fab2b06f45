"""The parts of the embedded stack. `handrail.embedded` is its public face."""
