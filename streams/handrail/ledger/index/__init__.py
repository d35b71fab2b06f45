"""A cache on this machine of where each session's records lie, and of what their headers say.

It holds no content and no key, so a copy of it cannot undo an erasure. It can be deleted at any
time. Whoever cannot use it reads the topics from their start.
"""
