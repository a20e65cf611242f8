"""A cluster's replica without NATS, behind a real client, on a stream whose time the test sets."""

from types import SimpleNamespace

import keyrange
from keyrange.cluster.client.address import Address
from keyrange.cluster.client.remote import RemoteShard
from keyrange.cluster.client.tenant import RemoteTenant
from keyrange.cluster.protocol import OK, OUTCOME, REFUSED, Reply
from keyrange.cluster.refusals import pack_error
from keyrange.meta.names import tenant_prefix
from keyrange.records import wire

ACME = tenant_prefix("acme")
START, MILLION = 1_900_000_000, 1_000_000


class Stream(RemoteShard):
    """Has one replica apply each message at once, at `seconds`, and keeps the messages for others."""

    gives_deadlines = True

    def __init__(self, state):
        client = SimpleNamespace(max_payload=MILLION)
        super().__init__(SimpleNamespace(piece_size=200, timeout=20, client=client, require_open=lambda: None), 0)
        self.state, self.seconds, self.messages, self.outcomes = state, START, [], []
        self._appender._publish, self._asker.ask = self._publish, self._ask
        self.address = Address(self, ACME)
        self.acme = RemoteTenant([self], self.address)

    def now(self):
        return self.state.clock and self.gives_deadlines and max(self.state.clock, int(self.seconds * MILLION))

    def catch_up(self, seconds=None):
        pass

    await_stream = catch_up

    def mark(self):
        """Ends the time in which nodes of version 0.1.0 may follow the stream."""
        self._appender.mark(b"")

    def store(self, stored):
        """Returns the message's sequence."""
        self.messages.append((stored, int(self.seconds * MILLION)))
        self.outcomes.append(self.state.apply(*self.messages[-1]))
        return len(self.messages)

    def _publish(self, message, version, _):
        return self.store(message.encode(version)), 1

    def _ask(self, request, *_):
        _, sequence, operation, addressee, *arguments = wire.unpack(request)
        try:
            if operation == OUTCOME:
                status, packed = self.state.notes.outcome(sequence)
            else:
                status, packed = OK, self.state.read(operation, addressee, arguments, int(self.seconds * MILLION))
            reply = Reply(status, data=b"".join(packed))
        except (keyrange.Error, TypeError) as refusal:
            reply = Reply(REFUSED, data=pack_error(refusal))
        self._hear(reply)
        return reply
