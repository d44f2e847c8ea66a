"""Queries of the two data sources.

Grafana doubles the quotes in a single value but adds none, so SQL says '$name'. It quotes each of
several values, and gives nothing for none, so SQL says ANY(ARRAY[$name]::text[]) and never IN.
"""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from typing import Literal

from grafana_foundation_sdk.builders import prometheus
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.runtime import UnknownDataquery
from grafana_foundation_sdk.cog.variants import Dataquery
from grafana_foundation_sdk.models.common import DataSourceRef

RESULTS = DataSourceRef(type_val="grafana-postgresql-datasource", uid="iofleet-results")
PROMETHEUS = DataSourceRef(type_val="prometheus", uid="iofleet-prometheus")


def among(variable: str) -> str:
    return f"ANY(ARRAY[${variable}]::text[])"


def tidy(sql: str) -> str:
    return textwrap.dedent(sql).strip()


@dataclass(frozen=True)
class Sql(Builder[Dataquery]):
    """The SDK has no builder for PostgreSQL."""

    text: str
    # As "time_series", a column `metric` names the series.
    shape: Literal["table", "time_series"] = "table"

    def build(self) -> Dataquery:
        return UnknownDataquery(
            {
                "refId": "A",
                "datasource": RESULTS,
                "editorMode": "code",
                "rawQuery": True,
                "format": self.shape,
                "rawSql": tidy(self.text),
            }
        )


@dataclass(frozen=True)
class PromQl:
    # Expressions by their legends.
    series: dict[str, str]

    def targets(self) -> list[Builder[Dataquery]]:
        return [
            prometheus.Dataquery()
            .datasource(PROMETHEUS)
            .ref_id(chr(ord("A") + index))
            .expr(expression)
            .legend_format(legend)
            .range()
            for index, (legend, expression) in enumerate(self.series.items())
        ]
