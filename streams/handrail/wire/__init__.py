"""How records look on Kafka, and how to reach it."""
