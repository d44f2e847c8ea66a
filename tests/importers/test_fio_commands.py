"""fio command lines, as people type, script and paste them."""

import json
import re
from pathlib import Path

import pytest

from iofleet.cli.job_files import convert_arguments
from iofleet.errors import InputError
from iofleet.importers.job_files.conversion import convert, format_of
from iofleet.importers.job_files.model import Choices
from iofleet.specs import presets
from iofleet.specs.parser import parse_spec

FILES = {"job.fio": b"[a]\nbs=${BS}\n[b]\nstonewall\nbs=1m\n"}
PLAIN = "fio --name=a --rw=randread --bs=8k"


def included(path):
    if path not in FILES:
        raise ValueError("is missing")
    return FILES[path]


def converted(text, **choices):
    return convert(text.encode(), "a.sh", Choices(**choices), included)


def loads(text, **choices):
    return parse_spec(converted(text, **choices).spec.encode(), "spec").tests


def sizes(text, **choices):
    return [size // 1024 for test in loads(text, **choices) for size in test.values("bs")]


def test_a_command_is_its_load_without_sudo_paths_or_output():
    conversion = converted(
        "sudo fio --name=probe --filename=one.dat --rw=randread --bs=8k \\\n  --ioengine=libaio "
        "--iodepth 4 -direct=1 --runtime=2 --time_based --readonly --output-format=json\n"
    )
    spec = parse_spec(conversion.spec.encode(), "spec")
    [test] = spec.tests
    assert (test.name, test.duration_s, spec.targets) == ("probe", 2, [])
    assert test.options == {
        **{"rw": "randread", "bs": 8192, "ioengine": "libaio", "iodepth": 4, "numjobs": 1},
        **{"direct": True, "randrepeat": True},
    }


@pytest.mark.parametrize(
    "text",
    [
        "fio -name a -rw randread -bs 8k",
        "fio --rw=randread --blocksize 8k --name=a",
        "fio --nam=a --readw=randread --bs=8k --group_rep --numjob=1 -o out.txt",
        "fio --name=global --bs=8k --name=a '--rw=randread'",
        "sudo -E env A=1 /usr/bin/fio --name=\"a\" --rw='randread' --bs=8k > log 2>&1 # --bs=1m",
        "fio --name=a \\ \r\n\r\n  --rw=randread \\\r\n  # --bs=1m \\\r\n  --bs=8k",
        "fio --name=a \\ --rw=randread \\ --bs=8k",
        "fio --name=a\n  --rw=randread # pattern\n  --bs=8k",
        "fio --name=a --rw=rand\\\nread --bs=\\\n8k",
        "fio \u2013name=\u201ca\u201d\xa0\u2014rw=randread --bs=8k",
        "C:\\> fio.exe --name=a ^\n --rw=randread --bs=8k --filename=D\\:\\x",
        "me@box:~$ fio \\\n> --name=a \\\n> --rw=randread --bs=8k\na: (g=0): rw=read\nfio-3.33",
        f"[root@box ~]# {PLAIN}",
        f"# apt install fio\n# {PLAIN}",
        f"$ fio --version\n$ sudo apt install fio -y\n$ {PLAIN} | grep 'IOPS'",
        f"Here's how, for reads:\n\n```sh\n{PLAIN}\n```\nif fio is slow, don't worry",
        f"1. Run `{PLAIN}` as root.",
        f">> {PLAIN}",
        f"$> {PLAIN}",
        f"#!/bin/sh\n# fio --name=old --bs=1m\necho '{PLAIN}'\ncd /mnt && {PLAIN}; rm a.0.0",
        'size=8k\nO="--rw=randread\n --bs=$size"\nfio --name=a $O --directory="$UNSET/x"',
        'O=(\n --rw=randread # pattern\n)\nO+=("--bs=$((2 * 4))k")\nfio --name=a "${O[@]}"',
        "export FIO=${FIO:-fio}\n$FIO --name=a --rw=${1:-randread} --bs=8k",
        f'OUT=$({PLAIN} | tail -1)\necho "$OUT"',
        f'ssh box "{PLAIN}"',
        f"kubectl exec fio -- {PLAIN}",
        "cat > j.fio <<EOF\n[a]\nrw=randread\nbs=8k\nEOF\nfio j.fio",
        "fio - <<'END'\n[a]\nrw=randread\nbs=8k\nEND",
    ],
)
def test_every_way_to_write_it_is_the_same_load(text):
    assert loads(text) == loads("[a]\nrw=randread\nbs=8k")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("fio --name=a --bs=1k\nfio --name=a --bs=2k; fio --name=b", [1, 2, 4]),
        ("for b in 1k 2k; do\n for n in {1..2}; do fio --name=a --bs=$b; done\ndone", [1, 1, 2, 2]),
        ("one() {\n local b=$2\n fio --name=$1 --bs=$b\n}\none a 1k\none b 2k", [1, 2]),
        ('function one { fio --name=a "$@"; }; one --bs=1k; one --bs 2k', [1, 2]),
        ("B=1k\nfio --name=a --bs=$B\nB=2k\nB=8k fio --name=a --bs=$B", [1, 2]),
        ("BS=2k fio job.fio", [2, 1024]),
        ("fio --section=b job.fio", [1024]),
        ("fio --bs=2k --name=a --name=b --stonewall --bs=1k", [2, 1]),
    ],
)
def test_each_command_that_the_shell_would_run_is_a_test(text, expected):
    assert sizes(text) == expected


@pytest.mark.parametrize(
    "text", ["fio --name=a --name=b --rw=write", "fio --name=a &\nfio --name=b --rw=write &\nwait"]
)
def test_jobs_that_run_at_once_are_groups(text):
    together, after = loads(f"{text}\nfio --name=c")
    assert ([group.name for group in together.groups], after.name) == (["a", "b"], "c")


def test_a_log_of_odd_sized_synced_writes_keeps_its_shape():
    [test] = loads("fio --name=wal --rw=write --ioengine=sync --bs=2300 --size=22m --fdatasync=1")
    expected = {"bs": 2300, "fdatasync": 1, "direct": False, "size": 22 * 2**20}
    assert {name: test.options[name] for name in expected} == expected


def test_set_outranks_the_script_and_section_chooses_by_name():
    text = "B=1k\nfio --name=a --bs=$B --numjobs=$(nproc)\nfio --name=b --zonemode=zbd"
    [test] = loads(text, variables={"B": "2k", "ncpus": "3"}, sections=["a"])
    assert (test.options["bs"], test.options["numjobs"]) == (2048, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("true\nfio --name=a --bs=$BS", "a.sh:2: .*--set BS=VALUE"),
        ("fio --name=a $MORE", "--set MORE=VALUE"),
        ("B=$(cat size)\nfio --name=a --bs=$B", "--set B=VALUE"),
        ("if true; then B=1k; else B=2k; fi\nfio --name=a --bs=$B", "--set B=VALUE"),
        ("B=1k\n[ -f x ] && B=2k\nfio --name=a --bs=$B", "--set B=VALUE"),
        ("B=1k\nwhile read B; do fio --name=a --bs=$B; done", "--set B=VALUE"),
        ("fio --name=a --time=5", "could be time_based, timeout"),
        ("fio --name=a --direct --rw=write", "would take --rw=write for it"),
        ("fio --name=a --time_based 1", 'takes "1" for a job file'),
        ("fio --name=a --iodpeth 4", 'is it "iodepth"'),
        ("fio --name='a --rw=read", "quote"),
        ("fio --name=a --rw=write --readonly", "with --readonly"),
        ("fio --name=a --trigger=reboot", "runs a command"),
        ("fio --server", "no fio command here runs a job"),
        ("f() { f; fio --name=a; }; f", "nests over 20 deep"),
        ("A=x\n" + "A=$A$A\n" * 30 + "fio --name=$A", "too long to follow"),
        ("if true; then O=--direct=1; fi\nfio --name=a $O", "--set O=VALUE"),
        ("for a in {1..9999}; do fio --name=a; done", "more than 1,000"),
    ],
)
def test_refusals_name_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        converted(text)


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (f"taskset -c 0 {PLAIN}", "before fio: taskset -c 0"),
        (f"while true; do {PLAIN}; done", "taken once"),
        (f"# {PLAIN}\n{PLAIN}", r"comments.*line 1"),
        (f"{PLAIN}\n --direct=1", "joined"),
        (f"{PLAIN}\nwatch '{PLAIN}'", "Line 2 is left out"),
        (f"{PLAIN} --client=box", "--client: the fleet"),
    ],
)
def test_what_is_not_followed_is_noted(text, note):
    assert re.search(note, " ".join(converted(text).notes))


def test_nothing_is_run_and_no_path_or_consent_is_taken(tmp_path):
    made = tmp_path / "made"
    text = f"touch {made}\nfio --name=a --rw=write --filename=$(touch {made}) --output={made}"
    spec = parse_spec(converted(f"{text} --allow_mounted_write=1").spec.encode(), "spec")
    assert (spec.allow_writes, spec.targets, made.exists()) == (False, [], False)


def test_specs_and_job_files_that_mention_a_command_stay_what_they_are():
    texts = [path.read_text() for path in Path(presets.__file__).parent.glob("*.yaml")]
    texts += [f"# {PLAIN}\ntests: [{{rw: read}}]", json.dumps({"name": PLAIN, "tests": []})]
    assert [format_of(text.encode()) for text in texts] == [None] * len(texts)
    assert format_of(f"# {PLAIN}\n[a]\ndescription={PLAIN}".encode()).name == "fio"


def test_iofleets_own_arguments_are_not_split_or_expanded_again():
    words = ["sudo", "fio", "--name", "a; b $c", "--bs=${BS}"]
    spec = parse_spec(convert_arguments(words, Choices({"BS": "8k"})).spec.encode(), "spec")
    assert (spec.name, spec.tests[0].options["bs"]) == ("a; b $c", 8192)
    with pytest.raises(InputError, match="neither one file nor a fio command"):
        convert_arguments(["a.yaml", "b.yaml"], Choices())


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ("--rw=write --fdatasync=1 --directory=etcd", True),
        ("--rw=write --overwrite=1", False),
        ("--rw=randwrite --filename=/dev/vdb", False),
        ("--rw=randrw", False),
    ],
)
def test_writes_that_fio_would_allocate_are_said_to_be_overwrites(options, told):
    notes = converted(f"fio --name=a --size=22m {options}").notes
    assert any("a new file" in note for note in notes) == told
