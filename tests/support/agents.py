"""Real agents in surroundings of a test's choice."""

from harness.product import IOFLEET, Command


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
