"""Take SQL apart: by Spark's own parser, or through Spark Connect, which has no way to reach it, by SQLGlot."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pyspark.sql import SparkSession

from spark_emb.engines.spark.session import is_connect
from spark_emb.errors import SettingError

_FUNCTIONS_WITHOUT_BRACKETS = ("current_date", "current_timestamp", "current_user")


class Conjunct(NamedTuple):
    """One of the conditions that AND joins."""

    text: str
    columns: list[str]  # as dotted paths


def _kind(expression: Any) -> str:
    return expression.getClass().getSimpleName()


def _items(sequence: Any) -> list[Any]:
    return [sequence.apply(i) for i in range(sequence.size())]


def _java_parser(spark: SparkSession) -> Any:
    return spark._jsparkSession.sessionState().sqlParser()


def _java_conjuncts(expression: Any) -> Iterator[Conjunct]:
    if _kind(expression) == "And":
        yield from _java_conjuncts(expression.left())
        yield from _java_conjuncts(expression.right())
        return
    leaves = [leaf for leaf in _items(expression.collectLeaves()) if _kind(leaf) == "UnresolvedAttribute"]
    yield Conjunct(expression.sql(), [".".join(_items(leaf.nameParts())) for leaf in leaves])


def _parsed(text: str, kind: str) -> Any:
    import sqlglot

    try:
        return sqlglot.parse_one(text, dialect="spark", into=getattr(sqlglot.exp, kind))
    except sqlglot.errors.SqlglotError:
        raise SettingError(f"Cannot read this as a {kind.lower()} in Spark SQL: {text}") from None


def _python_conjuncts(expression: Any) -> Iterator[Conjunct]:
    from sqlglot import exp

    expression = expression.unnest()
    if isinstance(expression, exp.And):
        yield from _python_conjuncts(expression.left)
        yield from _python_conjuncts(expression.right)
        return
    columns = [column for column in expression.find_all(exp.Column) if not column.find_ancestor(exp.Select)]
    yield Conjunct(expression.sql("spark"), [".".join(part.name for part in column.parts) for column in columns])


def conjuncts(spark: SparkSession, where: str) -> list[Conjunct]:
    if is_connect(spark):
        found = _python_conjuncts(_parsed(where, "Condition"))
    else:
        found = _java_conjuncts(_java_parser(spark).parseExpression(where))
    return [
        Conjunct(text, [path for path in paths if path.lower() not in _FUNCTIONS_WITHOUT_BRACKETS])
        for text, paths in found
    ]


def columns_in(spark: SparkSession, where: str) -> list[str]:
    paths = (path for conjunct in conjuncts(spark, where) for path in conjunct.columns)
    return list({path.lower(): path for path in paths}.values())


def name_parts(spark: SparkSession, table: str) -> list[str]:
    if is_connect(spark):
        return [part.name for part in _parsed(table, "Table").parts]
    return _items(_java_parser(spark).parseMultipartIdentifier(table))
