"""A broker, Redis and the production worker on this machine, with no Docker and no Java."""

from handrail.runtime.embedded.stack import Stack

__all__ = ["Stack"]
