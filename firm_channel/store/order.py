"""The one order of all messages."""

from firm_channel.schema import marks, messages
from firm_core.sequencer import Sequencer

SEQUENCER = Sequencer(messages, marks)
