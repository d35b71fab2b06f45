"""The parts of `handrail run`."""
