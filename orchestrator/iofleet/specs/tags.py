"""Tags, such as a commit, a branch or a build."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from iofleet_agent.contract.document import Node
from iofleet_agent.contract.errors import InputError

MOST_TAGS = 50


def parse_tags(node: Node) -> dict[str, str]:
    return checked_tags({key: entry.text() for key, entry in node.mapping().items()})


def tags_from_flags(texts: Sequence[str]) -> dict[str, str]:
    for text in texts:
        if "=" not in text:
            raise InputError(
                f'the tag "{text[:80]}" has no value; write commit=1a2b3c', field="tags"
            )
    return checked_tags(dict(text.split("=", 1) for text in texts))


def checked_tags(tags: Mapping[str, str]) -> dict[str, str]:
    if len(tags) > MOST_TAGS:
        raise InputError(f"a campaign may have {MOST_TAGS} tags, not {len(tags)}", field="tags")
    for key, value in tags.items():
        if not re.fullmatch(r"\w[\w./-]{0,63}", key):
            problem = f'the tag "{key[:80]}" needs a name of up to 64 letters, digits and _ . / -'
            raise InputError(problem, field="tags")
        if not re.fullmatch(r"[^\x00-\x1f\x7f-\x9f\ud800-\udfff]{0,200}", value):
            raise InputError(
                f"the tag {key} must be one line of up to 200 characters", field="tags"
            )
    return dict(tags)
