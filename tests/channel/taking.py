"""Taking a subscription's messages without waiting for a silence."""

from tests.harness.waiting import wait_until


def take(subscription, count):
    return [subscription.get(30).payload for _ in range(count)]


def take_all(channel, subscription):
    """The payloads of everything that has been committed so far."""
    head, payloads = channel.position(), []

    def is_done():
        try:
            while True:
                payloads.append(subscription.get(0).payload)
        except TimeoutError:
            return subscription.position >= head

    wait_until(is_done, timeout=30)
    return payloads
