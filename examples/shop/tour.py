"""Serves the shop on a temporary SQLite file, and uses it as a customer would."""

import asyncio
import os
import socket
import tempfile

import httpx
import uvicorn


async def tour(client: httpx.AsyncClient) -> None:
    from shop import audit, cache, queue

    async def order(quantity: int) -> None:
        reply = await client.post("/orders", json={"product_id": 1, "quantity": quantity})
        print(f"\nOrdering {quantity}: {reply.status_code} {reply.text}")

    async def look() -> None:
        page = (await client.get("/products/1")).text
        print(f"cache    {page}, after {(await cache.astats()).hits} hits")

    await look()
    await look()
    async with client.stream("GET", "/orders/live") as live:
        await order(5)
        await look()
        await order(2)
        async for line in live.aiter_lines():
            if line.startswith("data:"):
                print(f"channel  {line.removeprefix('data: ')}")
            if "receipt sent" in line:
                break
    await look()
    for job in await queue.ajobs():
        await job.aresult(timeout=30)
        print(f"queue    {job.name}({job.args[0]}) has finished")
    for event in await audit.ahistory():
        print(f"audit    {event.actor} {event.action} {event.subject} {event.data}")
    print("\nThe refused order has left no row, job, message or event.")


async def main() -> None:
    server = uvicorn.Server(uvicorn.Config("shop:app", log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        serving = asyncio.create_task(server.serve([listener]))
        options = {"headers": {"x-customer": "7"}, "timeout": 30, "trust_env": False}
        try:
            async with httpx.AsyncClient(base_url=address, **options) as client:
                await tour(client)
        finally:
            server.should_exit = True
            await serving


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DATABASE_URL"] = f"sqlite+aiosqlite:///{folder}/shop.db"
        asyncio.run(main())
