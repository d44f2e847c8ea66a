import contextlib
import random

import pytest

from iofleet.errors import InputError
from iofleet.importers.job_files.conversion import convert
from iofleet.importers.job_files.model import Choices
from iofleet.specs.parser import parse_spec

WORKER = """'Worker
\tWorker
'Worker type
\tDISK
'Number of outstanding IOs,test connection rate,transactions per connection,use fixed seed
\t16,DISABLED,1,DISABLED,0
'Disk maximum size,starting sector,Data pattern
\t2048,8,2
'Assigned access specs
\t{spec}
'End assigned access specs
'Target
\t1: "disk"
'End target
'End worker
"""


def icf(*lines, kind="NORMAL", assigned=("Mine, 8K", "Mine, 8K")):
    rows = "\n".join(lines or ["8192,100,70,100,0,1,4096,0"])
    return f"""Version 1.1.0
'TEST SETUP ====
'Run Time
'\thours      minutes    seconds
\t0          2          5
'Ramp Up Time (s)
\t10
'Queue Depth Cycling
'\tstart      end        step       step type
\t1          16         4          EXPONENTIAL
'Test Type
\t{kind}
'END test setup
'ACCESS SPECIFICATIONS ====
'Access specification name,default assignment
\tOther,NONE
'size,% of size,% reads,% random,delay,burst,align,reply
\t65536,100,100,0,0,1,0,0
'Access specification name,default assignment
\tMine, 8K,NONE
'size,% of size,% reads,% random,delay,burst,align,reply
{rows}
'END access specifications
'MANAGER LIST ====
{"".join(WORKER.format(spec=spec) for spec in assigned)}'END manager list
""".replace("\n", "\r\n")


def only_test(text, **choices):
    conversion = convert(text.encode(), "a.icf", Choices(**choices), bytes)
    [test] = parse_spec(conversion.spec.encode(), "spec").tests
    return test


def test_the_assigned_specification_becomes_a_test():
    test = only_test(icf())
    assert (test.name, test.warmup_s, test.duration_s) == ("Mine, 8K", 10, 125)
    assert test.options == {
        **{"rw": "randrw", "rwmixread": 70, "bs": 8192, "blockalign": 4096, "norandommap": True},
        **{"ioengine": "libaio", "direct": True, "randrepeat": False},
        **{"iodepth": 16, "numjobs": 2, "offset": 4096, "size": 2**20},
    }


def test_lines_become_a_split_on_sector_boundaries():
    options = only_test(icf("4096,80,100,60,0,1,0,0", "65536,20,100,60,0,1,0,0")).options
    assert options["bssplit"] == "4096/80:65536/20"
    assert (options["percentage_random"], options["blockalign"]) == (60, 512)


def test_depth_cycling_is_a_sweep():
    assert only_test(icf(kind="CYCLE_OUTSTANDING_IOS")).sweeps == {"iodepth": [1, 4, 16]}


def test_section_takes_a_specification_that_is_not_assigned():
    assert only_test(icf(), sections=["other"]).options["rw"] == "read"


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (icf("4096,100,0,0,5,10,0,0"), "delay"),
        (icf("4096,50,100,0,0,1,0,0", "8192,50,0,0,0,1,0,0"), "lines"),
        (icf("4096,100,0,0,0,1,8192,0"), "align"),
        (icf(kind="CYCLE_WORKERS"), "test_type"),
        (icf().replace("16,DISABLED", "4,DISABLED", 1), "workers"),
    ],
    ids=lambda value: value[:9],
)
def test_what_a_spec_lacks_is_refused_until_ignored(text, name):
    with pytest.raises(InputError, match=f"--ignore {name}"):
        only_test(text)
    conversion = convert(text.encode(), "a.icf", Choices(ignored=[name]), bytes)
    assert any(f"--ignore {name}" in note for note in conversion.notes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (icf(assigned=["Other", "Mine, 8K"]), "at the same time"),
        (icf(assigned=[]), "no access specification is assigned"),
        (icf("4096,90,0,0,0,1,0,0"), "don't make 100"),
        (icf()[:-40], "cut short"),
    ],
    ids=lambda value: value[:9],
)
def test_refusals_name_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        only_test(text)


def test_garbage_is_only_ever_an_input_error():
    text, chance = icf(kind="CYCLE_OUTSTANDING_IOS_AND_TARGETS"), random.Random(1)
    for _ in range(300):
        letters = list(text)
        for _ in range(chance.randint(1, 6)):
            letters[chance.randrange(len(text))] = chance.choice([*"\n',0-²", "", "99"])
        with contextlib.suppress(InputError):
            convert("".join(letters).encode(), "a.icf", Choices(), bytes)


def test_it_is_not_taken_for_a_spec():
    with pytest.raises(InputError, match="iofleet convert"):
        parse_spec(icf().encode(), "a.icf")
