import base64
import json
import logging
from datetime import UTC, datetime

import pytest
from prometheus_client.parser import text_string_to_metric_families

from nccl_sweep.components.model.assessment import Assessment, Change
from nccl_sweep.components.model.config import Config
from nccl_sweep.components.model.config.notify import Notify
from nccl_sweep.components.notify.blame import blamed_nodes, cleared_nodes
from nccl_sweep.components.notify.origin import Origin
from tests.support.swept_records import announce, checked, fault, swept


def _names(text):
    return {family.name for family in text_string_to_metric_families(text)}


def test_a_bad_verdict_is_posted_with_its_link_changes_and_command(notified):
    assessment = Assessment(changes=[Change(what="driver", before="550", after="570")])
    config = Config(notify=Notify(run_url="https://ui.example/#/runs/details/{run}"))
    announce(config, swept(findings=[fault("b")], assessment=assessment), Origin("", "nccl-sweep run prod.yaml"))
    (text,) = notified.messages()
    assert text.startswith("New on prod: fail. slow-node (b): It is slow.")
    assert "What changed:\n• driver 550 -&gt; 570" in text
    assert text.count("It is slow") == 1
    assert text.endswith("Run: https://ui.example/#/runs/details/run-1\nRerun: nccl-sweep run prod.yaml")


@pytest.mark.parametrize(("verdicts", "posted"), [(["fail", "incomplete"], 0), (["warn"], 1)])
def test_only_the_chosen_verdicts_are_posted(notified, verdicts, posted):
    announce(Config(notify=Notify(verdicts=verdicts)), swept(findings=[fault(status="warn")]), None)
    assert len(notified.messages()) == posted


def test_an_alert_is_new_still_failing_or_resolved(notified):
    nights = [[], [fault("a")], [fault("a")], None, [fault("a"), fault("gone")], [], []]
    for night, findings in enumerate(nights):
        record = swept(findings=findings or [], complete=findings is not None, run_id=f"run-{night}")
        record.started_at = datetime(2025, 3, 1 + night, tzinfo=UTC)
        for _ in range(2):  # as when the step is retried
            announce(Config(), record, Origin("nightly"))
        announce(Config(), swept(), Origin("by hand"))
    since = "since 2025-03-02 00:00 UTC"
    assert [text.splitlines()[0].partition(": It")[0] for text in notified.messages()] == [
        "New on prod: fail. slow-node (a)",
        f"Still failing on prod {since} (2 runs): fail. slow-node (a)",
        f"Still failing on prod {since} (3 runs): incomplete. The run did not finish.",
        f"New on prod, failing {since}: fail. slow-node (gone)",
        f"Resolved on prod, failing {since}: pass. Not tested this time: gone.",
    ]


def test_a_test_message(notified, invoke):
    assert (invoke("notify", "--test").returncode, len(notified.messages())) == (0, 1)
    notified.statuses = [404]
    assert invoke("notify", "--test").returncode == 3


def test_a_name_mentions_nobody_and_a_thousand_faults_make_a_short_message(notified):
    findings = [fault(f"n{i}", code=f"code-{i % 50}", message="x" * 5000) for i in range(1000)]
    announce(Config(), swept(findings=findings, cluster="<!channel> *a*"), None)
    message = json.loads(notified.received[0][2])
    assert ("<" in message["text"], message["mrkdwn"]) == (False, False)
    assert "and 41 more in the report" in message["text"]
    assert len(message["text"]) < 6000


def test_an_incomplete_run_or_a_preflight_leaves_the_time_of_the_last_completed_sweep(notified):
    group = f"cluster@base64/{base64.urlsafe_b64encode(b'eu/prod').decode()}/settings@base64/c2l0ZQ=="
    announce(Config(), swept(cluster="eu/prod"), Origin("site"))
    main, completed = (
        f"/gateway/metrics/job/nccl-sweep/{group}",
        f"/gateway/metrics/job/nccl-sweep/{group}/part/completed",
    )
    assert _names(notified.pushes()[completed]) == {"nccl_sweep_last_completed_timestamp_seconds"}
    assert "nccl_sweep_verdict" in _names(notified.pushes()[main])
    assert not _names(notified.pushes()[main]) & _names(notified.pushes()[completed])
    notified.received.clear()
    announce(Config(), swept(cluster="eu/prod", complete=False), Origin("site"))
    assert list(notified.pushes()) == [main]
    notified.received.clear()
    announce(Config(), checked(cluster="eu/prod"), None)
    assert all("/job/nccl-sweep-preflight/" in path for path in notified.pushes())


def test_a_busy_webhook_is_tried_again(notified, capsys):
    notified.statuses = [429]
    announce(Config(), swept(findings=[fault()]), None)
    assert (len(notified.messages()), capsys.readouterr().err) == (2, "")


@pytest.mark.parametrize(("address", "words"), [(None, "status 404"), ("hooks/T0PSECRET", "is not a whole http")])
def test_a_failed_post_hides_the_address_and_stops_nothing(notified, monkeypatch, capsys, caplog, address, words):
    caplog.set_level(logging.INFO)  # as in a Kubeflow task
    if address:
        monkeypatch.setenv("NCCL_SWEEP_WEBHOOK_URL", address)
    else:
        notified.statuses = [404]
    announce(Config(), swept(findings=[fault()]), None)
    said = capsys.readouterr().err + caplog.text
    assert (words in said, "T0PSECRET" in said) == (True, False)
    assert len(notified.pushes()) == 2


def test_only_a_failing_finding_blames_a_node():
    record = swept(
        findings=[fault("a"), fault("b", code="gpu-temperature", status="warn"), fault("c", status="unknown")]
    )
    assert blamed_nodes(record) == {"a": "slow-node"}
    assert cleared_nodes(record, swept=True) == {"b", "c"}


@pytest.mark.parametrize("record", [swept(complete=False), swept(findings=[fault()]), swept(measurements=[])])
def test_a_run_that_proves_nothing_clears_nobody(record):
    assert cleared_nodes(record, swept=True) == set()
