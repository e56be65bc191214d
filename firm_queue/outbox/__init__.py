"""HTTP requests that commit with your own rows, and are delivered by the queue's workers."""

from firm_queue.model.entry import Attempt as Attempt
from firm_queue.model.entry import Entry as Entry
from firm_queue.model.entry import Response as Response
from firm_queue.outbox.errors import BadRequest as BadRequest
from firm_queue.outbox.errors import DeliveryFailed as DeliveryFailed
from firm_queue.outbox.errors import DeliveryRefused as DeliveryRefused
from firm_queue.outbox.outbox import JOB_PREFIX as JOB_PREFIX
from firm_queue.outbox.outbox import Outbox as Outbox
from firm_queue.outbox.outbox import entries_of as entries_of
