import enum
import functools
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple, NewType, Optional
from uuid import UUID

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firm_core import codec
from firm_core.annotations import Shape, shapes_of
from firm_core.errors import UnstorableValue


class Color(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2


class Point(NamedTuple):
    x: int
    y: int


@dataclass(frozen=True)
class Line:
    sku: UUID
    price: Decimal
    color: Color | None


@dataclass
class Order:
    lines: list[Line]
    placed_at: datetime
    tags: frozenset[str]
    receipt: bytes


@dataclass
class Tree:
    children: list[Tree] = field(default_factory=list)
    note: Any = None


@dataclass
class Sapling(Tree):
    pass


class Customer(pydantic.BaseModel):
    name: str = pydantic.Field(alias="fullName")
    born: date
    credit: Decimal
    color: Color


class Login(pydantic.BaseModel):
    password: pydantic.SecretStr | None = None
    _tries: int = 0


class Folder(pydantic.BaseModel):
    children: list[Folder]


money = st.decimals(-(10**6), 10**6, places=2)
colors = st.sampled_from(Color)
lines = st.builds(Line, st.uuids(), money, st.none() | colors)
orders = st.builds(
    Order,
    st.lists(lines, max_size=3),
    st.datetimes(timezones=st.sampled_from([None, UTC])),
    st.frozensets(st.text(), max_size=1),
    st.binary(),
)
customers = st.builds(Customer, fullName=st.text(), born=st.dates(), credit=money, color=colors)
LINE = Line(UUID(int=1), Decimal("9.90"), Color.RED)


def stored(annotation, value):
    shape = Shape(annotation)
    return shape.rebuild(codec.decode(codec.encode(shape.lower(value), limit=2**20)))


@given(orders)
def test_a_dataclass_is_rebuilt_with_all_that_it_holds(order):
    assert repr(stored(Order, order)) == repr(order)


@given(st.lists(customers, max_size=3))
def test_pydantic_models_are_rebuilt(found):
    assert repr(stored(list[Customer], found)) == repr(found)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Color, Color.RED),
        (Color, None),
        (Access, Access.READ | Access.WRITE),
        (Point, Point(1, 2)),
        (tuple, (1, "a")),
        (tuple[int, date], (1, date.min)),
        (set[int], {1, 2}),
        (dict[str, list[Color]], {"a": [Color.BLUE]}),
        (dict[Color, int], {Color.RED: 1}),
        (Optional[Line], LINE),  # noqa: UP045
        (Literal[Color.RED], Color.RED),
        (NewType("Shade", Color), Color.BLUE),
        (Tree, Tree([Tree(note={"on": date.min})])),
        (Color | str, Color.RED),
        (Color | str, "mauve"),
        (list[int] | tuple[int, ...] | None, [1, 2]),
        (Line | Tree, Tree()),
        (Folder | Login, Login()),
    ],
    ids=str,
)
def test_an_annotated_value_comes_back_the_same(annotation, value):
    def function(parameter: annotation): ...

    assert list(shapes_of(function)) == ["parameter"]
    assert repr(stored(annotation, value)) == repr(value)


def test_a_whole_number_may_stand_for_a_float():
    assert stored(tuple[float, float], (1, 2.5)) == (1.0, 2.5)


def test_only_plain_data_is_stored_and_never_the_name_of_a_class():
    assert Shape(Line).lower(LINE) == {"sku": LINE.sku, "price": LINE.price, "color": "red"}


@pytest.mark.parametrize(
    ("annotation", "value", "message"),
    [
        (Color, "red", "this str would come back as Color"),
        (Color, "mauve", "Invalid enum value"),
        (Color | str, "red", "this str would come back as Color"),
        (tuple[int, ...], [1], "this list would come back as tuple"),
        (Tree, Sapling(), "this Sapling would come back as Tree"),
        (Tree, Tree([Tree(note=(1,))]), r"^value\['children'\]\[0\]\['note'\] .* this tuple"),
        (Tree, Tree(note=object()), "holds a object"),
        (Tree, Tree(note={1: 2}), "key of type int"),
        (Line, Line(UUID(int=1), 9.9, None), r"value\['price'\]|\$\.price"),
        (Login, Login(password="hunter2"), r"value\['password'\] .* would come back changed"),
    ],
)
def test_a_value_that_its_annotation_would_change_is_refused(annotation, value, message):
    with pytest.raises(UnstorableValue, match=message):
        stored(annotation, value)


def test_a_model_whose_private_state_would_be_lost_is_refused():
    login = Login()
    login._tries = 3
    with pytest.raises(UnstorableValue, match="this Login would come back changed"):
        stored(Login, login)


WRAPPERS = pytest.mark.parametrize(
    ("annotation", "wrap"),
    [
        (Tree, Tree),
        (tuple, tuple),
        (Folder, lambda children: Folder.model_construct(children=children)),
    ],
    ids=["dataclass", "tuple", "model"],
)


@WRAPPERS
@pytest.mark.timeout(60)
def test_a_value_that_spells_out_to_an_astronomical_one_is_refused(annotation, wrap):
    value = wrap([])
    for _ in range(45):
        value = wrap([value, value])
    with pytest.raises(UnstorableValue, match="size limit of 20,000 bytes"):
        Shape(annotation).lower(value, limit=20_000)


@WRAPPERS
def test_deep_nesting_is_refused(annotation, wrap):
    value = wrap([])
    for _ in range(5000):
        value = wrap([value])
    with pytest.raises(UnstorableValue, match="nested over 100 deep"):
        Shape(annotation).lower(value)


def test_a_dataclass_that_contains_itself_is_refused():
    tree = Tree()
    tree.children.append(tree)
    with pytest.raises(UnstorableValue, match="contains itself"):
        Shape(Tree).lower(tree)


def test_plain_annotations_are_not_enforced():
    def function(a: int, b: list[str], c: dict[str, Any], d: datetime | None, e): ...

    assert shapes_of(function) == {}


def test_an_annotation_that_cannot_be_resolved_does_not_hide_the_others():
    def function(a: OnlyForTypeCheckers, b: Color, c: Annotated[Line, "doc"]): ...  # noqa: F821

    assert shapes_of(function) == {"b": Shape(Color), "c": Shape(Line)}


def test_annotations_are_found_behind_a_decorator_and_a_partial():
    def function(a: int, b: Color): ...

    assert shapes_of(functools.cache(function)) == {"b": Shape(Color)}
    assert shapes_of(functools.partial(function, 1)) == {"b": Shape(Color)}
