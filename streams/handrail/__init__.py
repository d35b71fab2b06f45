"""Handrail guards multi-agent AI runs."""
