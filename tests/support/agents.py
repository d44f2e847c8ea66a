"""Real agents in surroundings of a test's choice."""

import contextlib

from harness.product import IOFLEET, Command, wait_for


def start_agent(
    lab, workers, *flags, program=(IOFLEET, "agent"), env=None, data_dir="agent", token=None
):
    """It has registered when this returns."""
    path = lab.workers_file(workers)
    first, *words = *program, f"--workers={path}", f"--data-dir={data_dir}"
    given = {"IOFLEET_URL": lab.server.url, "IOFLEET_TOKEN": token or lab.server.token("agent")}
    agent = Command(lab.directory, [*words, *flags], given | (env or {}), first)
    lab.stack.callback(agent.close)
    agent.await_text("is registered")
    return agent


def await_spooled(directory, kind, count):
    """Until the agent holds that many "samples" or "outcomes" that it could not deliver."""

    def spooled():
        with contextlib.suppress(FileNotFoundError):
            files = directory.glob("agent/*/*/spool/*")
            return sum(path.read_bytes().count(f'["{kind}"'.encode()) for path in files) >= count

    wait_for(spooled, f"{count} {kind} in the spool", 150)
