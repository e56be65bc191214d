import asyncio
import enum
import inspect
import os
import subprocess
import sys
from dataclasses import InitVar, dataclass
from datetime import date
from decimal import Decimal

import pydantic
import pytest

from firm_cache import BadKey, UnreadableEntry
from firm_core.errors import ConfigurationError, UnknownOption, UnstorableValue


class Color(enum.Enum):
    RED = 1


@dataclass(frozen=True)
class Point:
    x: int


class Product(pydantic.BaseModel):
    price: Decimal


def test_plain_and_async_functions_run_once_for_each_call(cache, pass_time):
    calls = []

    @cache.memoize(ttl=60)
    def price(product, *, currency="EUR", **extra):
        """Its docstring."""
        calls.append(product)

    @cache.memoize
    async def stock(product):
        calls.append(product)
        await asyncio.sleep(0.05)
        return product

    async def main():
        return await asyncio.gather(*(stock(number % 2) for number in range(6)))

    price(7, a=1, b=2), price(product=7, currency="EUR", b=2, a=1), price(8)
    assert asyncio.run(main()) == [0, 1] * 3
    assert sorted(calls) == [0, 1, 7, 8]
    pass_time(61)
    price(8)
    assert calls[4:] == [8]
    assert (price.__doc__, inspect.iscoroutinefunction(stock)) == ("Its docstring.", True)


def test_a_call_is_forgotten_by_its_key_or_its_tags(cache):
    calls = []

    @cache.memoize(tags=lambda product, currency: f"product:{product}")
    def price(product, currency="EUR"):
        calls.append((product, currency))

    def call_all():
        calls.clear()
        price(1), price(1, "USD"), price(2)
        return calls

    call_all()
    assert cache.delete(price.key_for(product=2))
    assert call_all() == [(2, "EUR")]
    cache.invalidate("product:1")
    assert call_all() == [(1, "EUR"), (1, "USD")]


def test_arguments_that_a_function_could_tell_apart_get_different_keys(untouched):
    key_for = untouched.memoize(name="f")(lambda *values: None).key_for
    values = [
        *(1, 1.0, True, "1", b"1", Decimal(1), None, "None", Color.RED, Point(1), date(2030, 1, 1)),
        *([1], (1,), {1}, frozenset([1]), {1: 1}, {"1": 1}, {"x": 1}, [[1]], [], (), {}, ""),
        *({"a": 1, "b": 2}, {"b": 2, "a": 1}, Product(price=1), ["builtins", "list", []]),
    ]
    keys = [*map(key_for, values), key_for(1, 1), key_for()]
    assert len(set(keys)) == len(keys)
    assert len(key_for("x" * 100_000)) == len(keys[0])


def test_state_outside_the_fields_is_part_of_the_key(untouched):
    class Service(pydantic.BaseModel):
        _user: str = ""

    @dataclass
    class Client:
        token: InitVar[str]

        def __post_init__(self, token):
            self._token = token

    key_for = untouched.memoize(len, name="f").key_for
    alice, bob = Service(), Service()
    alice._user, bob._user = "alice", "bob"
    assert key_for(alice) != key_for(bob)
    assert key_for(Client("a")) == key_for(Client("a")) != key_for(Client("b"))
    with pytest.raises(BadKey, match="object is not plain data"):
        key_for(Client(object()))


def test_a_key_is_the_same_in_every_process():
    program = (
        "from firm_cache import Cache\n"
        "print(Cache().memoize(len, name='f').key_for({'a', 'b', 'c', ('d', None)}))"
    )
    keys = {
        subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "123"
    }
    assert len(keys) == 1


@pytest.mark.only("sqlite")
def test_a_method_needs_a_key_function(cache):
    class Shop:
        def __init__(self, number):
            self.number = number

        @cache.memoize
        def plain(self): ...

        @cache.memoize(key=lambda self, day: (self.number, day))
        def sales(self, day):
            return [self.number, day, id(self)]

    with pytest.raises(BadKey, match=r"argument 'self'.*Shop is not plain data.*key="):
        Shop(1).plain()
    first, second = Shop(1), Shop(1)
    assert first.sales(3) == second.sales(3) != Shop(2).sales(3)


def test_an_argument_that_is_endless_or_huge_is_refused(untouched):
    endless, huge = [], [0] * 100
    endless.append(endless)
    for _ in range(20):
        huge = [huge] * 100
    for value in (endless, huge):
        with pytest.raises(BadKey, match="No key can be made"):
            untouched.memoize(len, name="f")(value)


@pytest.mark.only("sqlite")
@pytest.mark.parametrize("coder", ["json", "msgpack", "pickle"])
def test_a_result_is_rebuilt_from_the_return_annotation(make_cache, coder):
    cache, calls = make_cache(coder=coder, local_size="1MB"), []

    @cache.memoize
    def load() -> tuple[Color, list[Point], Product]:
        calls.append(1)
        return Color.RED, [Point(1)], Product(price="9.90")

    assert load() == load() == load()
    assert calls == [1]


@pytest.mark.only("sqlite")
def test_a_result_that_no_longer_fits_its_annotation_is_computed_anew(cache, errors):
    @cache.memoize
    def load() -> Point:
        return Point(1)

    cache.set(load.key_for(), {"y": "secret"})
    assert load() == load() == Point(1)
    assert isinstance(error := errors.pop(), UnreadableEntry)
    assert "secret" not in str(error)
    with pytest.raises(UnstorableValue, match="needs an annotation"):
        cache.memoize(lambda: Point(1), name="bare")()


def test_closures_of_one_factory_cannot_share_a_name(untouched):
    def make(factor, **options):
        @untouched.memoize(**options)
        def times(number):
            return factor * number

    make(2)
    with pytest.raises(ConfigurationError, match="each other's results"):
        make(3)
    make(3, name="thrice")


@pytest.mark.parametrize(
    ("define", "error", "message"),
    [
        (lambda cache: cache.memoize(60), ConfigurationError, "ttl=60"),
        (lambda cache: cache.memoize(lambda: 1), ConfigurationError, "name="),
        (lambda cache: cache.memoize(lambda: (yield), name="f"), ConfigurationError, "generator"),
        (lambda cache: cache.memoize(staticmethod(len)), ConfigurationError, "above memoize"),
        (lambda cache: cache.memoize(tll=1)(len), UnknownOption, "Did you mean 'ttl'"),
        (lambda cache: cache.memoize(key="k")(len), ConfigurationError, "key must be a function"),
    ],
)
def test_a_mistake_shows_where_the_function_is_defined(untouched, define, error, message):
    with pytest.raises(error, match=message):
        define(untouched)
