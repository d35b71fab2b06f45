"""A broker, Redis and the production worker on this machine, with no Docker and no Java."""

from handrail.embedded.broker import Broker
from handrail.embedded.redis_server import RedisServer
from handrail.embedded.stack import Stack

__all__ = ["Broker", "RedisServer", "Stack"]
