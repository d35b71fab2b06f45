"""The IDs that the client makes up. The word in front is only for people who read a ledger."""

import os


def new_id(word: str) -> str:
    return f"{word}-{os.urandom(12).hex()}"
