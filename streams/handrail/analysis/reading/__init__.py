"""Turns a text into passages, and a passage into words, clauses and figures.

No passage is longer than `PASSAGE_CHARACTERS`, so work that is bounded for one passage is linear
for a text.
"""
