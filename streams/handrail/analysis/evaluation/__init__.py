"""Measures a policy on labelled data."""
