"""Give records one schema, so that Spark can test them against --where."""

import pyarrow as pa

from spark_emb.engines.interface import Engine, Records
from spark_emb.pipeline.survey import Survey, surveyed
from spark_emb.reading.records import FILE, NOTE, POST, ROLE, TEXT
from spark_emb.reading.widening import conformed, widened


def _in_schema(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    batch = conformed(batch, schema)
    columns = []
    for field in schema:
        is_absent = field.name not in batch.schema.names or batch[field.name].null_count == len(batch)
        columns.append(pa.nulls(len(batch), field.type) if is_absent else batch[field.name].cast(field.type))
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def filtered(engine: Engine, records: Records, where: str, has_cells: bool) -> Records:
    """If the records `has_cells`, as CSV's do, a column of nothing but numbers compares as numbers."""
    named = engine.sql.columns_in(where)
    kept, surveys = surveyed(records, named if has_cells else ())
    survey = Survey.total(surveys)
    if not survey.records:
        return kept
    for name in named:
        if not survey.has(name):
            raise survey.lacking(name, "--where names a field that no record has: the input")
    text = pa.list_(pa.string()) if True in survey.holds_arrays else pa.binary()
    if all(schema.field(TEXT).type == pa.list_(pa.int64()) for schema in survey.schemas):
        text = pa.list_(pa.int64())
    own = pa.schema({TEXT: text, NOTE: pa.string(), FILE: pa.string(), POST: pa.int64(), ROLE: pa.int8()})
    schema = pa.schema([*own, *widened(survey.schemas)])
    numeric = [name for name in named if has_cells and name not in survey.not_numbers]
    return engine.sql.filter(kept.each(lambda batch: _in_schema(batch, schema)), schema, numeric, where)
