"""The fold driven in one process, with no broker and no Redis."""
