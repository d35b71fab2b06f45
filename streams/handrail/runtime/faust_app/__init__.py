"""The one home for what Faust gets wrong. It touches Faust's internals, so Faust is pinned.

| Faust 0.15 | Here |
|---|---|
| Acknowledges an event that failed; commits past unacknowledged ones | `consumer` |
| Drops records fetched around a rebalance; four tasks for each record | `fetching` |
| Resumes the input before it has sought, and loses events | `recovery` |
| Discards a table write's acknowledgement; lets a zombie skip offsets | `table` |
| Ignores failed sends before a commit; no idempotent producer | `writing` |
| Restarts a failed agent; idles on after a crash; serves every table on 0.0.0.0 | `app` |

What aiokafka gets wrong is in `handrail.kafka.failover`.
"""
