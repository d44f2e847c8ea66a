"""Opens a dashboard's JSON as Grafana would, short of drawing it.

The rules come from Grafana's source: SqlDatasource.ts (quoting), macros.go and sql_engine.go
(macros, time series), Prometheus's escaping.ts, and the XY chart's utils.ts (legends).
"""

import itertools
import json
import math
import re
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import psycopg
from psycopg.rows import dict_row

from harness.product import CHECKOUT

BOARDS = {
    path.stem: json.loads(path.read_text()) for path in (CHECKOUT / "dashboards/json").iterdir()
}
Json = dict[str, Any]
# From and to, in seconds since the epoch.
Period = Sequence[float]
_NUMBER = (int, float, Decimal)


@dataclass
class Page:
    uid: str
    variables: Json = field(default_factory=dict)
    # Rows, by name or title.
    annotations: Json = field(default_factory=dict)
    panels: Json = field(default_factory=dict)
    # The variables and panels that have nothing to show.
    empty: list[str] = field(default_factory=list)
    # Of every query.
    seconds: Json = field(default_factory=dict)

    def links(self, campaign_id: str) -> list[str]:
        """The addresses on it that lead to that campaign: at the top, and in tables."""
        board, found = BOARDS[self.uid], []
        if self.variables["campaign"] == campaign_id:
            found += [_expanded(link["url"], self.variables, str) for link in board["links"]]
        for panel in board["panels"]:
            for row in self.panels.get(panel["title"], []):
                if row.get("campaign") == campaign_id:
                    (url,) = re.findall(r'"url": "(.*?)"', json.dumps(panel))
                    for column, value in row.items():
                        url = url.replace(f"${{__data.fields.{column}}}", str(value))
                    found.append(url.replace("${__value.raw}", campaign_id))
        return found


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _for_sql(value: str | list[str]) -> str:
    return ",".join(map(_quoted, value)) if isinstance(value, list) else _quoted(value)[1:-1]


def _for_prometheus(values: list[str]) -> str:
    escaped = [
        re.sub(r"[$^*{}\[\]+?.()|]", r"\\\\\g<0>", v.replace("\\", "\\" * 4)) for v in values
    ]
    return escaped[0] if len(escaped) == 1 else f"({'|'.join(escaped)})"


def _expanded(text: str, variables: Json, write: Callable[[Any], str]) -> str:
    """An unknown variable is an error here, where Grafana would leave it standing."""
    return re.sub(r"\$(?!__)(\w+)", lambda found: write(variables[found[1]]), text)


class Grafana:
    """`db` is a connection as the read-only role. Without `prometheus`, its panels are left out."""

    def __init__(self, db: psycopg.Connection[Any], prometheus: Any = None) -> None:
        self.db, self.prometheus = db, prometheus

    def open(self, uid: str, picked: Period | None = None, **chosen: Any) -> Page:
        """`picked` is an absolute range in epoch seconds; `chosen` are a link's variables."""
        board, page = BOARDS[uid], Page(uid)
        assert board["time"] == {"from": "now-15m", "to": "now"}
        now = time.time()
        period = picked or (now - 900, now)
        for variable in board["templating"]["list"]:
            self._resolve(page, variable, period, chosen)
        for annotation in board["annotations"].get("list", []):
            name = annotation["name"]
            rows, columns = self._sql(page, name, annotation["target"]["rawSql"], period)
            assert {"time", "text"} <= set(columns) <= {"time", "timeend", "text", "tags"}
            assert all(isinstance(row["time"], datetime) and row["text"] for row in rows)
            page.annotations[name] = rows
        for panel in board["panels"]:
            if panel["type"] == "row":
                continue
            assert panel["title"] not in page.panels
            assert not {"timeFrom", "timeShift"} & set(panel), "they count from a `now` that moves"
            if panel["datasource"]["type"] != "prometheus":
                self._sql_panel(page, panel, period)
            elif self.prometheus:
                self._prometheus_panel(page, panel, period)
        return page

    def follow(self, url: str) -> Page:
        parts = urlsplit(url)
        query = dict(parse_qsl(parts.query))
        ends = [query[end] for end in ("from", "to") if end in query]
        picked = [time.time() if end == "now" else int(end) / 1000 for end in ends]
        chosen: Json = {name[4:]: value for name, value in query.items() if name.startswith("var-")}
        if "step" in chosen:
            chosen["step"] = [chosen["step"]]
        return self.open(parts.path.removeprefix("/d/"), picked, **chosen)

    def _resolve(self, page: Page, variable: Json, period: Period, chosen: Json) -> None:
        name = variable["name"]
        assert variable["refresh"] == (2 if "$__time" in variable["query"] else variable["refresh"])
        assert variable["refresh"] in (1, 2)
        rows, columns = self._sql(page, f"${name}", variable["query"], period)
        assert len(columns) == 1 or set(columns) == {"__value", "__text"}
        options = [row.get("__value", row[columns[0]]) for row in rows]
        assert all(isinstance(value, str) for row in rows for value in row.values())
        if not options:
            page.empty.append(f"${name}")
        default = options if variable.get("includeAll") else next(iter(options), "")
        page.variables[name] = chosen.get(name, default)

    def _sql(
        self, page: Page, name: str, text: str, period: Period
    ) -> tuple[list[Json], list[str]]:
        text = _expanded(text, page.variables, _for_sql)
        for macro, at in zip(("$__timeFrom()", "$__timeTo()"), period, strict=True):
            text = text.replace(macro, f"'{datetime.fromtimestamp(at, UTC).isoformat()}'")
        assert "$__" not in text, f"{name}: teach this module the macro"
        began = time.perf_counter()
        cursor = self.db.cursor(row_factory=dict_row).execute(text, prepare=False)
        page.seconds[name] = time.perf_counter() - began
        columns = [column.name for column in cursor.description or []]
        assert len(set(columns)) == len(columns), name
        return cursor.fetchall(), columns

    def _sql_panel(self, page: Page, panel: Json, period: Period) -> None:
        (target,), title = panel["targets"], panel["title"]
        rows, columns = self._sql(page, title, target["rawSql"], period)
        page.panels[title] = rows
        named, numeric = _named_columns(panel)
        assert named <= set(columns), f"{title} names {named - set(columns)}"
        if target["format"] == "time_series":
            assert columns[:2] == ["time", "metric"]
            (value,) = columns[2:]
            numeric.add(value)
            times = [row["time"] for row in rows]
            assert times == sorted(times), f"{title}: Grafana refuses times out of order"
            assert all(isinstance(row["metric"], str) for row in rows)
            rows = [row for row in rows if period[0] <= row["time"].timestamp() <= period[1]]
            rows = [row for row in rows if row[value] is not None]
        for column in numeric:
            assert all(isinstance(row[column], (*_NUMBER, type(None))) for row in rows), column
        if not rows:
            page.empty.append(title)

    def _prometheus_panel(self, page: Page, panel: Json, period: Period) -> None:
        title = panel["title"]
        assert _named_columns(panel) == (set(), set())
        page.panels[title] = []
        for target in panel["targets"]:
            assert target["range"]
            expression = _expanded(target["expr"], page.variables, _for_prometheus)
            expression = expression.replace("$__rate_interval", "20s")
            began = time.perf_counter()
            series = self.prometheus.query_range(expression, *period)
            page.seconds[f"{title} {target['refId']}"] = time.perf_counter() - began
            labels = set(re.findall(r"{{(\w+)}}", target["legendFormat"]))
            assert all(labels <= set(each["metric"]) for each in series), title
            if not any(math.isfinite(float(v)) for each in series for _, v in each["values"]):
                page.empty.append(title)
            page.panels[title] += series


def legend(panel: Json, rows: Sequence[Json]) -> list[str]:
    """An XY chart drops the words that all of its series' names begin or end with."""
    y = panel["options"]["series"][0]["y"]["matcher"]["options"]
    names = [f"{y} {curve}".split() for curve in dict.fromkeys(row["curve"] for row in rows)]
    if len(names) == 1:
        return [" ".join(names[0])]

    def shared(lists: Iterable[Iterable[str]]) -> int:
        columns = zip(*lists, strict=False)
        return len(list(itertools.takewhile(lambda words: len(set(words)) == 1, columns)))

    first, last = shared(names), shared(map(reversed, names))
    return [" ".join(name[first : len(name) - last]) for name in names]


def _named_columns(panel: Json) -> tuple[set[str], set[str]]:
    """All that its options, overrides and transformations name; and which must be numbers."""
    named, numeric = set(), set()
    for override in panel["fieldConfig"]["overrides"]:
        if override["matcher"]["id"] == "byName":
            named.add(override["matcher"]["options"])
            if any(each["id"] == "unit" for each in override["properties"]):
                numeric.add(override["matcher"]["options"])
    for series in panel.get("options", {}).get("series", []):
        named.add(series["x"]["matcher"]["options"])
        numeric.add(series["y"]["matcher"]["options"])
    for transformation in panel.get("transformations", []):
        assert transformation["id"] == "partitionByValues"
        named |= set(transformation["options"]["fields"])
    return named | numeric, numeric


def clone_campaign(
    db: psycopg.Connection[Any],
    campaign_id: str,
    prefix: str,
    count: int = 1,
    days_apart: float = 1,
) -> list[str]:
    """Copies what the views read of it into the past, and returns the copies' ids."""
    copy = f"'{prefix}' || n"
    back = f"- n * {days_apart} * 86400"
    step = f"{copy} || substr({{}}, {len(campaign_id) + 1})"
    recording = f"{{}} # (abs(hashtext({copy})::bigint) << 16)"
    own = f"campaign_id = '{campaign_id}'"
    tables: dict[str, tuple[str, Json]] = {
        "campaigns": (
            f"id = '{campaign_id}'",
            {"id": copy, "idempotency_key": "NULL", "members_hash": None, "member_count": None},
        ),
        "steps": (own, {"id": step}),
        "events": (own, {"id": None}),
        "series": (f"step_id IN (SELECT id FROM steps WHERE {own})", {"step_id": step}),
        "recordings": (own, {"id": recording}),
        "host_samples": (
            f"recording_id IN (SELECT id FROM recordings WHERE {own})",
            {"recording_id": recording},
        ),
        "host_blocks": (
            f"recording_id IN (SELECT id FROM recordings WHERE {own})",
            {
                "recording_id": recording,
                "ends_at": f"ARRAY(SELECT unnest({{}}) {back})",
                "back_end_ends_at": "{}",
            },
        ),
    }
    for table, (where, changes) in tables.items():
        values = {}
        for column in (c.name for c in db.execute(f"TABLE {table} LIMIT 0").description or []):
            plain = f"{{}} {back}" if column == "at" or column.endswith("_at") else "{}"
            if change := ({"campaign_id": copy} | changes).get(column, plain):
                values[column] = change.format(column)
        db.execute(
            f"INSERT INTO {table} ({', '.join(values)}) OVERRIDING SYSTEM VALUE "
            f"SELECT {', '.join(values.values())} FROM {table}, generate_series(1, {count}) n "
            f"WHERE {where}"
        )
    return [f"{prefix}{n}" for n in range(1, count + 1)]
