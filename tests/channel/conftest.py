import pytest

from firm_channel import Channel


@pytest.fixture
def make_channel(url, errors):
    made = []

    def make(database=url, **settings):
        defaults = {"on_error": errors.append, "timeout": 30, "trim": False}
        made.append(Channel(database, **defaults | settings))
        made[-1].migrate()
        return made[-1]

    yield make
    for channel in made:
        channel.close()


@pytest.fixture
def channel(make_channel):
    return make_channel()
