from channels.generic.websocket import AsyncJsonWebsocketConsumer


class Orders(AsyncJsonWebsocketConsumer):
    groups = ("orders",)

    async def order_placed(self, event):
        await self.send_json(event["name"])
