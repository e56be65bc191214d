"""Django's Tasks and cache, on our backends and the peers'. Each side is a queue and a cache."""
