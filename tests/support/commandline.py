import io
import json
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

from keyrange.tools.cli import run


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


def engine(*arguments):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        return Outcome(run([str(argument) for argument in arguments]), out.getvalue(), err.getvalue())
