"""The worker: five Faust agents in one process. `handrail worker` is its only public face.

`sequencer`, `guard`, `desk` and `outbox` hold every rule about what is written and when an offset
may be committed. They do no I/O, so a simulator can drive them. `agents` puts them on Faust.
"""
