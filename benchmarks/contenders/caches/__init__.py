"""The caches under test, one module each.

`connect(url, **settings)` gives an object with `get(key)` and `set(key, text)`, and `fill(cache,
values)` stores a dict by the quickest way.
"""
