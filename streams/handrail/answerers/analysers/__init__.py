"""The processes in which a worker's texts are read, so that no text can stop or kill the worker.

`pool` is the worker's side, `process` the child's, and `protocol` what passes between them.
"""
