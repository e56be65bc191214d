from firm_cache import Cache


def connect(url: str, **settings: object) -> Cache:
    cache = Cache(url, **settings)
    cache.migrate()
    return cache


fill = Cache.set_many
