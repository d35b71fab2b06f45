"""Tools for working on Handrail. None is installed with it."""
