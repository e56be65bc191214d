"""The audit logs under test, one module each.

`connect(url)` gives an object with `record(action, actor=, subject=, data=, correlation_id=)`
and `history(limit=)`.
"""
