"""Makes a campaign from uploaded files, and an archive from a campaign."""

from __future__ import annotations

from collections.abc import Iterator

from iofleet.engine.results import campaign_document
from iofleet.engine.rollup import rolled
from iofleet.errors import ConflictError, InputError
from iofleet.importers.campaigns.assembly import assemble
from iofleet.importers.campaigns.uploads import Upload
from iofleet.model.campaign import ACTIVE, Campaign
from iofleet.store import assignments, campaigns, imports, steps
from iofleet.store.archive.container import Writer
from iofleet.store.archive.reading import ReadCheck, import_archive, is_archive
from iofleet.store.archive.writing import write_records
from iofleet.store.database.pool import Connection, Pool, allow_long_pauses, read_one_snapshot
from iofleet.store.rollups import Row


def import_uploads(
    pool: Pool,
    uploads: list[Upload],
    tags: dict[str, str],
    token_id: int,
    check_readable: ReadCheck,
    *,
    merge: bool,
    name: str | None,
) -> str:
    archive = next((each for each in uploads if not each.found and is_archive(each.data)), None)
    if archive and (uploads[1:] or merge or name):
        raise InputError(
            f"{archive.name}: an archive is a whole campaign with a name of its own; import it "
            "alone, without merging or naming it. Unpack a zip of result files first"
        )
    if archive is None:
        assembly = assemble(uploads, merge=merge, name=name and name.strip())
        with pool.connection() as db:
            return imports.save(db, assembly, tags, token_id)
    with pool.connection() as db:
        campaign_id = import_archive(db, archive.data, archive.name, check_readable)
        campaigns.retag(db, campaign_id, tags)
    return campaign_id


def export_archive(pool: Pool, campaign_id: str) -> bytes:
    with pool.connection() as db:
        # A roll-up may be replacing samples by series meanwhile.
        read_one_snapshot(db)
        campaign = campaigns.get(db, campaign_id)
        if campaign.status in ACTIVE:
            raise ConflictError(
                f"campaign {campaign_id} is {campaign.status}; export it once it has ended"
            )
        archive = Writer(campaign_id)
        allow_long_pauses(db)

        def roll_up(step_id: str, kept: dict[int, Row]) -> Iterator[Row]:
            step = steps.get_step(db, campaign_id, step_id, breakdown=False)
            return rolled(db, step, campaign.members, kept.__setitem__)

        write_records(db, archive, campaign_id, roll_up)
        _add_result(db, archive, campaign)
    return archive.finish()


def _add_result(db: Connection, archive: Writer, campaign: Campaign) -> None:
    """For people and their scripts. An import works it all out again from the records."""
    result = campaign_document(db, campaign.id).model_dump(mode="json")
    for step in result["steps"]:
        if job_files := list(_job_files(db, campaign, step["id"])):
            archive.text(f"job-files/step-{step['number']}.txt", job_files)
    archive.document("result.json", result)
    archive.document("environment.json", result["environment"])
    judged = ("id", "test", "params", "verdict", "checks")
    archive.document("checks.json", [{key: s[key] for key in judged} for s in result["steps"]])


def _job_files(db: Connection, campaign: Campaign, step_id: str) -> Iterator[str]:
    members = {member.id: member for member in campaign.members}
    for each in assignments.progress_of_step(db, step_id):
        if each.outcome and each.outcome.job_file:
            member = members[each.worker_id]
            yield f"; worker {member.name} on {member.host}\n{each.outcome.job_file.rstrip()}\n\n"
