"""The worker: three Faust agents in one process. `handrail worker` is its only public face.

`sequencer`, `guard`, `pending_questions` and `outbox` hold every rule about what is written and
when an offset may be committed. They use neither Faust nor Kafka, so a simulator drives them.
"""
