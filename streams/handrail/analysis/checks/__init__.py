"""Stage 3: compares each fact with the evidence that it matches, and objects where they differ."""
