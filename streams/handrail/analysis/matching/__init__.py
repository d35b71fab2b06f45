"""Stage 2: finds the evidence that a fact is about, and says how well the two agree."""
