"""A small shop. Serve it with `uvicorn shop:app`, or take the tour with `make demo`."""

import os
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import Depends, FastAPI, Header, HTTPException, Request
from pydantic import BaseModel, PositiveInt
from sqlalchemy import ForeignKey, String, update
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from firm_audit import AuditLog
from firm_cache import Cache
from firm_channel import Channel
from firm_contrib.asgi import AuditContext, EventResponse, lifespan
from firm_dashboard import Dashboard, Password
from firm_queue import Queue, Retry

# Or postgresql+psycopg://..., postgresql+asyncpg://... or mysql+aiomysql://...
URL = os.environ.get("DATABASE_URL", "sqlite+aiosqlite:///shop.db")

engine = create_async_engine(URL)
sessions = async_sessionmaker(engine, expire_on_commit=False)
queue, cache, channel, audit = Queue(URL), Cache(URL), Channel(URL), AuditLog(URL)


class Base(DeclarativeBase):
    pass


class Product(Base):
    __tablename__ = "products"
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(String(100))
    stock: Mapped[int]


class Order(Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    product_id: Mapped[int] = mapped_column(ForeignKey(Product.id))
    quantity: Mapped[int]


class Basket(BaseModel):
    product_id: int
    quantity: PositiveInt


@asynccontextmanager
async def start_and_stop(app: FastAPI):
    async with engine.begin() as conn:
        await conn.run_sync(Base.metadata.create_all)
    async with sessions.begin() as session:
        if not await session.get(Product, 1):
            session.add(Product(id=1, name="Teapot", stock=3))
    async with lifespan(queue, cache, channel, audit, workers=True, migrate=True)(app):
        yield
    await engine.dispose()


app = FastAPI(lifespan=start_and_stop)
app.add_middleware(AuditContext, audit=audit)
if password := os.environ.get("SHOP_PASSWORD"):
    app.mount("/firm", Dashboard(queue, cache, channel, audit, auth=Password(password)))


async def sign_in(request: Request, x_customer: Annotated[int, Header()]) -> None:
    """A real shop checks a session here. The audit log's events get this user."""
    request.state.user = ("Customer", x_customer)


@queue.job(retry=Retry(attempts=5, on=OSError))
async def send_receipt(order_id: int) -> None:
    async with sessions() as session:
        order = await session.get_one(Order, order_id)
    print(f"Receipt for order {order.id}, of {order.quantity} items")  # a real shop sends mail
    await channel.abroadcast("orders", {"order": order.id, "status": "receipt sent"})


@cache.memoize(ttl=3600, tags=lambda product_id: [f"product:{product_id}"])
async def product_page(product_id: int) -> dict | None:
    async with sessions() as session:
        product = await session.get(Product, product_id)
    return product and {"name": product.name, "stock": product.stock}


@app.get("/products/{product_id}")
async def show_product(product_id: int) -> dict:
    if page := await product_page(product_id):
        return page
    raise HTTPException(404, "There is no such product.")


@app.post("/orders", dependencies=[Depends(sign_in)], status_code=201)
async def place_order(basket: Basket) -> dict:
    async with sessions.begin() as session:  # all of this commits, or none of it
        product = await take_from_stock(session, basket)
        session.add(order := Order(**basket.model_dump()))
        await session.flush()
        await send_receipt.using(conn=session).aenqueue(order.id)
        await cache.ainvalidate(f"product:{product.id}", conn=session)
        await channel.abroadcast("orders", {"order": order.id, "status": "placed"}, conn=session)
        await audit.arecord("order.placed", subject=order, data=basket.model_dump(), conn=session)
        if product.stock < 0:  # this late, to show that the rollback leaves nothing behind
            raise HTTPException(409, "There are not that many in stock.")
    return {"order": order.id}


async def take_from_stock(session: AsyncSession, basket: Basket) -> Product:
    less = update(Product).values(stock=Product.stock - basket.quantity)
    await session.execute(less.where(Product.id == basket.product_id))
    if product := await session.get(Product, basket.product_id):
        return product
    raise HTTPException(404, "There is no such product.")


@app.get("/orders/live")
async def follow_orders() -> EventResponse:
    return EventResponse(channel, "orders")
