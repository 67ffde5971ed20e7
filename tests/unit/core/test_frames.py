import random

from nccl_sweep.components.core.protocol.frames import FrameReader, to_frames
from nccl_sweep.components.core.protocol.updates import Update
from nccl_sweep.components.core.types.cells import Measurement
from nccl_sweep.components.core.types.findings import Evidence

UPDATES = [
    Update(measurements={"measurements": [Measurement(collective="reduce", size_bytes=8, time_us=1.5, nodes=["é"])]}),
    Update(evidence=[Evidence(name="several frames long", text=random.Random(1).randbytes(9000).hex())]),
    Update(complete=True),
]
BATCHES = [list(to_frames(number, [update])) for number, update in enumerate(UPDATES)]
LINES = [line for batch in BATCHES for line in batch]
REPEAT = list(to_frames("all", UPDATES))


def read(lines):
    reader = FrameReader()
    return reader, [update for line in lines for update in reader.feed(line)]


def test_updates_come_once_whatever_is_repeated_or_lies_between():
    reader, updates = read(["noise", *LINES[:2], *(f"[1,0]<stdout>:{line}\r\n" for line in LINES), *REPEAT])
    assert len(BATCHES[1]) > 1
    assert (updates, reader.ended, reader.gap) == (UPDATES, True, False)


def test_a_lost_frame_is_noticed_and_the_repeat_makes_it_good():
    reader, updates = read(LINES[:1] + LINES[2:])
    assert (updates, reader.ended, reader.gap) == (UPDATES[:1], False, True)
    assert [update for line in REPEAT for update in reader.feed(line)] == UPDATES[1:]
    assert not reader.gap


def test_a_damaged_frame_counts_as_lost_and_what_follows_can_be_salvaged():
    reader, updates = read([LINES[0][:-9], *LINES[1:]])
    assert (updates, reader.gap) == ([], True)
    assert reader.salvage() == UPDATES[1:]
