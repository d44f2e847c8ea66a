"""Outside its own files, the source asks what a driver can do, and doesn't name SPDK."""

from pathlib import Path

ROOT = Path(__file__).parents[1]
AGENT, ORCHESTRATOR = "agents/iofleet_agent", "orchestrator/iofleet"

OWN = (
    f"{AGENT}/drivers/spdk/",
    f"{AGENT}/contract/spdk_options.py",
    f"{AGENT}/contract/spdk_report.py",
    f"{ORCHESTRATOR}/importers/result_files/spdk_perf.py",
)
# How many lines of each other file name it.
ELSEWHERE = {
    # An import, and the line that registers it.
    f"{AGENT}/contract/drivers.py": 2,
    f"{AGENT}/drivers/table.py": 2,
    f"{AGENT}/targets/table.py": 2,
    f"{ORCHESTRATOR}/importers/result_files/formats.py": 2,
    # Names in stored results: a target's kind, a worker's field and a check's figure.
    f"{AGENT}/contract/messages.py": 3,
    f"{AGENT}/guard/inspection.py": 1,
    f"{ORCHESTRATOR}/checks/reached_drives.py": 1,
    # Help on what can be imported.
    f"{ORCHESTRATOR}/cli/commands/importing.py": 1,
    f"{ORCHESTRATOR}/web/templates/import.html": 1,
    # Options that job files have.
    f"{ORCHESTRATOR}/importers/job_files/fio_options.py": 1,
}


def test_spdk_is_named_only_in_its_own_files_and_the_listed_lines():
    found = {}
    for path in (*(ROOT / AGENT).rglob("*"), *(ROOT / ORCHESTRATOR).rglob("*")):
        name = path.relative_to(ROOT).as_posix()
        if path.is_file() and path.suffix != ".pyc" and not name.startswith(OWN):
            found[name] = sum(b"spdk" in line for line in path.read_bytes().lower().splitlines())
    assert {name: lines for name, lines in found.items() if lines} == ELSEWHERE
