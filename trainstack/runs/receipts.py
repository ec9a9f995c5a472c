"""Reading format 1, which kept a receipt for each run in Pulumi's state, and outcomes in the ledger's entries."""

from contextlib import suppress
from datetime import datetime

from trainstack.objects.manifest import Manifest
from trainstack.runs.observed import Ledger
from trainstack.runs.progress import moment
from trainstack.runs.record import Record


def from_receipt(receipt: Manifest) -> Record:
    """A receipt was written only after its job, so the run counts as gone until that is found."""
    metadata = receipt["metadata"]
    record = Record.from_json(receipt.get("data", {}).get("record", ""), f"{metadata['namespace']}/{metadata['name']}")
    return record.changed(submitted=moment(metadata["creationTimestamp"]), archived=True)


def with_entry(record: Record, ledger: Ledger | None) -> Record:
    """An entry is a phase, a start and an end. A damaged one is ignored, and so is one of an earlier attempt."""
    if ledger and not record.outcome and not record.earlier_uids:
        with suppress(ValueError):
            phase, *times = ledger.entries.get(record.run, "").split()[:3]
            started, ended = (None if time == "-" else datetime.fromisoformat(time) for time in times)
            record = record.changed(started=record.started or started)
            if phase in ("succeeded", "failed", "stopped"):
                return record.changed(outcome=phase, ended=ended)
    return record
