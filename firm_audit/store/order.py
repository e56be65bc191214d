"""The one order of all events."""

from firm_audit.schema import events, marks
from firm_core.sequencer import Sequencer

SEQUENCER = Sequencer(events, marks)
