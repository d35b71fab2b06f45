"""The worker's benchmarks: `parts` measures, on a `rig`, and `tables` prints."""
