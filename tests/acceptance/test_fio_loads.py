"""fio commands and job files, from the command line to their figures."""

import pytest

from harness.product import measured

PACED = "--ioengine=libaio --direct=1 --time_based --runtime=3 --size=8m"


@pytest.fixture
def workers(lab):
    paths = [lab.directory / name for name in ("one.dat", "two.dat")]
    targets = [{"path": path, "size": "32MiB", "writable": True} for path in paths]
    return f"--workers={lab.workers_file([{'name': 'w', 'targets': targets}])}"


def test_a_command_gives_neither_a_path_nor_consent(lab, workers):
    named = lab.directory / "named.dat"
    command = ["--", "sudo", "fio", "--name", "w", "-rw=write", f"--filename={named}"]
    assert "allow" in lab.iofleet("run", workers, "--json", *command).json(2)["error"]
    assert not list(lab.directory.glob("*.dat"))


@pytest.mark.long
def test_a_job_over_two_folders_makes_fios_total_on_two_targets(lab, workers):
    job = f"fio {PACED} --rw=randread --numjobs=4 --rate_iops=100 --directory=left:right"
    [step] = measured(lab.iofleet("run", workers, "--json", "--", *job.split()).json())
    assert step["total"]["iops"] == pytest.approx(400, rel=0.05)


@pytest.mark.long
def test_unlike_jobs_run_at_once_on_each_target(lab, workers):
    job = lab.directory / "two-loads.fio"
    lines = f"[global] {PACED.replace('--', '')} [lookups] rw=randread rate_iops=300"
    job.write_text("\n".join(f"{lines} [journal] rw=write rate_iops=50".split()))
    [step] = measured(lab.iofleet("run", job, workers, "--allow-writes", "--json").json())
    rates = {name: group["total"]["iops"] for name, group in step["groups"].items()}
    assert rates == pytest.approx({"lookups": 600, "journal": 100}, rel=0.05)
    assert step["total"]["iops"] == pytest.approx(700, rel=0.05)
