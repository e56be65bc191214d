"""An application's models, made anew for each test because tracking stays with a class."""

import enum
from decimal import Decimal
from types import SimpleNamespace

import sqlalchemy as sa
from sqlalchemy.ext.mutable import MutableDict
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship


class State(enum.Enum):
    NEW = "new"
    PAID = "paid"


class Colour:
    def __init__(self, name):
        self.name = name


class ColourType(sa.TypeDecorator):
    impl = sa.String(20)
    cache_ok = True

    def process_bind_param(self, value, dialect):
        return value and value.name

    def process_result_value(self, value, dialect):
        return value and Colour(value)


class EncryptedText(sa.TypeDecorator):
    impl = sa.String(20)
    cache_ok = True


class Diary(sa.TypeDecorator):
    impl = EncryptedText
    cache_ok = True


def create(engine):
    class Base(DeclarativeBase):
        type_annotation_map = {str: sa.String(50)}  # noqa: RUF012

    class User(Base):
        __tablename__ = "users"
        id: Mapped[int] = mapped_column(primary_key=True)
        kind: Mapped[str]
        name: Mapped[str | None]
        password_hash: Mapped[str | None]
        handle: Mapped[str | None] = mapped_column("apiKey")
        tokens_used: Mapped[int | None]
        diary: Mapped[str | None] = mapped_column(Diary)
        settings: Mapped[dict | None] = mapped_column(MutableDict.as_mutable(sa.JSON))
        orders: Mapped[list[ShopOrder]] = relationship()
        __mapper_args__ = {"polymorphic_on": "kind", "polymorphic_identity": "user"}  # noqa: RUF012

    class Staff(User):
        __tablename__ = "staff"
        id: Mapped[int] = mapped_column(sa.ForeignKey("users.id"), primary_key=True)
        salary: Mapped[int | None]
        __mapper_args__ = {"polymorphic_identity": "staff"}  # noqa: RUF012

    class ShopOrder(Base):
        __tablename__ = "orders"
        id: Mapped[int] = mapped_column(primary_key=True)
        user_id: Mapped[int | None] = mapped_column(sa.ForeignKey("users.id"))
        state: Mapped[State] = mapped_column(default=State.NEW)
        total: Mapped[Decimal] = mapped_column(sa.Numeric(8, 2), server_default="0")
        edits: Mapped[int] = mapped_column(default=0, onupdate=sa.text("edits + 1"))
        colour: Mapped[Colour | None] = mapped_column(ColourType)
        card_number: Mapped[str | None]

    class Login(Base):
        __tablename__ = "logins"
        token: Mapped[str] = mapped_column(primary_key=True)
        device: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
        extra: Mapped[object | None] = mapped_column(sa.PickleType)

    Base.metadata.create_all(engine)
    return SimpleNamespace(User=User, Staff=Staff, Order=ShopOrder, Login=Login)
