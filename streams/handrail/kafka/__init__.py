"""Reaching Kafka: connections, security, topics and reading them."""
