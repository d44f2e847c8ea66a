"""The orchestrator's errors. api/problems.py gives them statuses, and cli/main.py exit codes."""

from iofleet_agent.contract.errors import InputError as InputError
from iofleet_agent.contract.errors import IofleetError as IofleetError


class NotFoundError(IofleetError):
    pass


class UnauthorizedError(IofleetError):
    pass


class ForbiddenError(IofleetError):
    pass


class ConflictError(IofleetError):
    pass


class BusyError(IofleetError):
    """Someone else holds it for now; the same request will work later."""


class RefusedError(IofleetError):
    """The spec is sound, but this fleet can't or may not run it. Nothing has started."""


class WorkersNotReadyError(RefusedError):
    """A refusal that waiting may cure: workers are absent, offline or unreachable."""


class PlanChangedError(RefusedError):
    """The campaign would no longer do what its plan showed."""


class UnavailableError(IofleetError):
    """The database or the orchestrator can't be started or reached."""


class NoAnswerError(IofleetError):
    """The input was sound, but time ran out or the campaign's end can't be learnt."""
