"""The channels under test, one module each.

`connect(url)` gives an object with `broadcast(name, text)`, and `listen(channel, name, function)`
has the function called with each text.
"""
