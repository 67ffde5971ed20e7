import time

from nccl_sweep.components.model import recorder
from nccl_sweep.components.model.record import read_record, write_record
from tests.support.swept_records import fault, swept
from tests.support.waiting import wait_until


def test_a_change_that_was_too_soon_to_save_is_saved_without_waiting_for_another(tmp_path, monkeypatch):
    def slow_write(record, path):
        time.sleep(0.1)
        write_record(record, path)

    monkeypatch.setattr(recorder, "write_record", slow_write)
    saving = recorder.Recorder(swept(), tmp_path / "run.json")
    saving.note(fault(code="first"))
    saving.note(fault(code="second"))
    wait_until(lambda: len(read_record(tmp_path / "run.json").findings) == 2, "the second finding", 60)
    assert {finding.code for finding in read_record(tmp_path / "run.json").findings} == {"first", "second"}
