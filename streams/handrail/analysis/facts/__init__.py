"""Stage 1: reads a text into passages, and the typed figures that they state."""
