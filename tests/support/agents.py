"""Real agents in surroundings of a test's choice."""

from tests.support.product import IOFLEET, Command


def start_agent(lab, workers, *flags, under=(), env=None, data_dir="agent", token=None):
    """`under` is a command that runs it, in the same process. It has registered on return."""
    path = lab.workers_file(workers)
    program, *words = *under, IOFLEET, "agent", f"--workers={path}", f"--data-dir={data_dir}"
    given = {"IOFLEET_URL": lab.server.url, "IOFLEET_TOKEN": token or lab.server.token("agent")}
    agent = Command(lab.directory, [*words, *flags], given | (env or {}), program)
    lab.stack.callback(agent.close)
    agent.await_text("is registered")
    return agent
