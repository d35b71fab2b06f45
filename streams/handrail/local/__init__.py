"""The fold, driven in process."""
