"""The pages that make a campaign: Import and New campaign.

A new one's YAML is the one truth: the form reads it and edits it through `/new/draft`.
A mistake in a draft is an ordinary answer here, not an error, since most keystrokes make one.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field

from iofleet.api.context import OPERATOR, Services
from iofleet.engine import admission
from iofleet.engine.comparing import completed_baseline
from iofleet.errors import InputError, NotFoundError
from iofleet.importers.campaigns.uploads import MAX_FILES, MAX_IMPORT_BYTES, NEVER_RESULTS
from iofleet.model.members import Member
from iofleet.model.values import PRINTABLE
from iofleet.planning import actions
from iofleet.planning.preview import preview_of
from iofleet.specs import presets
from iofleet.specs.parser import parse_spec
from iofleet.store import baselines, campaigns, leases, listing, saved_specs
from iofleet.store.fleet import list_workers
from iofleet.web import spec_text
from iofleet.web.rendering import page, templates
from iofleet.web.rerun import spec_to_edit, spec_to_repeat
from iofleet.web.spec_mistakes import REFUSALS, Mistake, all_mistakes, in_page_words, mistake_of

FIRST_PRESET = "quick"
# Named baselines are offered besides, however old they are.
OFFERED_CAMPAIGNS = 30

router = APIRouter(dependencies=[OPERATOR])

_Value = str | list[str] | dict[str, str | list[str]] | None


class Edit(BaseModel):
    path: list[str | int] = Field(min_length=1, max_length=8)
    value: _Value


class DraftRequest(BaseModel):
    text: str
    edits: list[Edit] = Field([], max_length=200)


class Draft(BaseModel):
    text: str
    values: dict[str, Any] | None = Field(description="Null if the text can't be read at all.")
    problem: Mistake | None


class PlanRequest(BaseModel):
    text: str
    inspect: bool = False
    # The confirmation is for a saved spec, not a launch.
    saving: bool = False


class PlanAnswer(BaseModel):
    html: str = ""
    digest: str | None = None
    workers: list[int] = []
    confirmation_html: str | None = Field(
        default=None, description="What it overwrites and the actions that it runs, if any."
    )
    problems: list[Mistake] = []


@router.get("/import")
def import_page(request: Request) -> HTMLResponse:
    return page(
        request,
        "import.html",
        max_files=MAX_FILES,
        max_bytes=MAX_IMPORT_BYTES,
        never_results=NEVER_RESULTS,
    )


@router.get("/new")
def new_campaign(
    request: Request,
    services: Services,
    earlier_id: Annotated[str, Query(alias="from", pattern=PRINTABLE, max_length=200)] = "",
    saved_name: Annotated[str, Query(alias="saved", pattern=PRINTABLE, max_length=200)] = "",
    preset: str = FIRST_PRESET,
) -> HTMLResponse:
    names = sorted(presets.names(), key=lambda name: (name != FIRST_PRESET, name != "envelope"))
    sources = {name: presets.source(name).decode() for name in names}
    if preset not in sources:
        raise NotFoundError(f'there is no preset "{preset[:80]}"; use one of {", ".join(names)}')
    with services.pool.connection() as db:
        members = [worker.member for worker in list_workers(db)]
        earlier = campaigns.get(db, earlier_id) if earlier_id else None
        repeats = earlier is not None and not earlier.imported
        text = spec_to_repeat(db, earlier) if earlier and repeats else sources[preset]
        named = baselines.list_baselines(db)
        recent = listing.campaign_listings(db, listing.Filter("completed"), OFFERED_CAMPAIGNS, 0, 0)
        saved = saved_specs.get(db, saved_name) if saved_name else None
    return page(
        request,
        "new.html",
        text=spec_to_edit(saved) if saved else text,
        earlier=earlier,
        saved=saved,
        chosen=None if repeats or saved else preset,
        summaries={name: presets.summary(name) for name in names},
        labels=_label_counts(members),
        baselines=named,
        recent=recent,
        data={
            "presets": sources,
            "workers": [
                {"labels": each.labels, "paths": [target.path for target in each.facts.targets]}
                for each in members
            ],
        },
    )


def _label_counts(members: Sequence[Member]) -> dict[str, Counter[str]]:
    """From the widest label to the narrowest."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for member in members:
        for label, value in member.labels.items():
            counts[label][value] += 1
    rank = {"cluster": 0, "host": 2, "name": 3}
    return dict(sorted(counts.items(), key=lambda item: (rank.get(item[0], 1), item[0])))


@router.post("/new/draft")
def draft(request: DraftRequest) -> Draft:
    text, values = request.text.encode(errors="replace").decode(), None
    try:
        values = spec_text.values_of(text)
        for edit in request.edits:
            text = spec_text.edited(text, edit.path, edit.value)
            values = spec_text.values_of(text)
        parse_spec(text.encode(), spec_text.SOURCE)
    except InputError as error:
        return Draft(text=text, values=values, problem=mistake_of(error))
    return Draft(text=text, values=values, problem=None)


@router.post("/new/plan")
def plan(request: PlanRequest, services: Services) -> PlanAnswer:
    with services.pool.connection() as db:
        held = {lease.cluster for lease in leases.in_force(db)}
    try:
        spec = parse_spec(request.text.encode(errors="replace"), spec_text.SOURCE)
        admitted = admission.admit(services.pool, spec, min_workers=0, inspect=False)
        busy = sorted(held & {member.cluster for member in admitted.members})
        # A busy cluster can't be inspected, and its old faults keep only writes out of the queue.
        if request.inspect and (spec.allow_writes or not busy):
            admitted = admission.admit(services.pool, spec, min_workers=0, inspect=True)
    except REFUSALS as error:
        problems = all_mistakes(
            request.text,
            error,
            lambda rest: admission.admit(services.pool, rest, min_workers=0, inspect=False),
            lambda baseline: services.run(completed_baseline, baseline),
        )
        return PlanAnswer(problems=problems)
    preview = preview_of(admitted)
    written = [target for target in preview.targets if target.use != "read"]
    context = {
        "preview": preview,
        "notes": [in_page_words(note) for note in preview.notes],
        "workers": len(admitted.members),
        "hosts": len({member.host for member in admitted.members}),
        "busy": busy,
        "saving": request.saving,
        "written": written,
        "overwritten": [target for target in written if target.use == "overwrite"],
    }
    destroys = preview.writes or context["overwritten"]
    unwatched = actions.NO_BACK_END if actions.NO_BACK_END in preview.notes else None
    confirmation = templates.get_template("new_confirm.html")
    return PlanAnswer(
        html=templates.get_template("new_plan.html").render(context),
        digest=preview.digest,
        workers=[member.id for member in admitted.members],
        confirmation_html=confirmation.render(context, destroys=destroys, unwatched=unwatched)
        if destroys or preview.actions
        else None,
    )
