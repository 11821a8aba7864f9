//! Parquet to records. Files that DuckDB or Spark have rewritten are read too.

use std::fs::File;
use std::io;
use std::path::Path;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, RecordBatch};
use arrow_schema::{DataType, TimeUnit};
use mcpblame_record::{Event, Field, FieldType, Record, Text, Timestamp, Value};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowPredicateFn, ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowFilter,
};
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::reader::ChunkReader;

use super::checksum::verify;
use super::guard::guarded;
use crate::derived_name;

const BATCH_ROWS: usize = 512;

fn open<R: ChunkReader + 'static>(source: R) -> io::Result<ParquetRecordBatchReaderBuilder<R>> {
    // Parquet's own schema leaves fewer types to handle than a writer's Arrow hints would.
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    Ok(ParquetRecordBatchReaderBuilder::try_new_with_options(source, options)?)
}

/// Whether rewriting the file would keep all of it. A later release may have added columns.
pub(crate) fn has_only_our_columns(file: File, event: Event) -> io::Result<bool> {
    let is_ours =
        |name: &str| Field::named(name).is_some_and(|field| field.events.contains(&event));
    guarded(|| Ok(open(file)?.schema().fields().iter().all(|column| is_ours(column.name()))))
}

/// What tables must share for DuckDB to read them as one.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TableKind {
    /// A hash of the columns and their types.
    columns: String,
    /// If the footer shows that all rows have the same.
    pub(crate) event: Option<Event>,
}

pub(crate) fn kind_of(path: &Path) -> Option<TableKind> {
    let table = guarded(|| open(File::open(path)?)).ok()?;
    let place = table.parquet_schema().columns().iter().position(|it| it.name() == "event");
    let mut events = table.metadata().row_groups().iter().map(|group| {
        let known =
            group.column(place?).statistics().filter(|it| it.null_count_opt() == Some(0))?;
        let word = known.min_bytes_opt().filter(|it| known.max_bytes_opt() == Some(it))?;
        Event::parse(str::from_utf8(word).ok()?)
    });
    let event = events.next().flatten().filter(|first| events.all(|it| it == Some(*first)));
    Some(TableKind { columns: derived_name(&format!("{:?}", table.schema().fields())), event })
}

pub(crate) fn read(
    source: impl ChunkReader + 'static,
    each: &mut dyn FnMut(Record),
) -> io::Result<()> {
    read_batches(source, |table| table, each)
}

/// Only the rows in which one of these fields has a text that is wanted. Only those fields of the others are decoded.
pub(crate) fn read_where(
    source: impl ChunkReader + 'static,
    fields: &[&str],
    is_wanted: impl Fn(&str) -> bool + Send + 'static,
    each: &mut dyn FnMut(Record),
) -> io::Result<()> {
    let matches = move |batch: RecordBatch| {
        let mut rows = vec![false; batch.num_rows()];
        for column in batch.columns() {
            match column.as_string_opt::<i32>() {
                Some(texts) => rows
                    .iter_mut()
                    .zip(texts)
                    .for_each(|(row, text)| *row |= text.is_some_and(&is_wanted)),
                None => rows.fill(true),
            }
        }
        Ok(rows.into())
    };
    let filtered = |table: ParquetRecordBatchReaderBuilder<_>| {
        let columns = ProjectionMask::columns(table.parquet_schema(), fields.iter().copied());
        table.with_row_filter(RowFilter::new(vec![Box::new(ArrowPredicateFn::new(
            columns, matches,
        ))]))
    };
    read_batches(source, filtered, each)
}

/// Whether any row has this text in this column. The footer often tells, and damage is not looked for.
pub(crate) fn has_text(path: &Path, column: &str, wanted: &str) -> bool {
    let search = || {
        let table = open(File::open(path)?)?;
        let Some(index) =
            table.parquet_schema().columns().iter().position(|it| it.name() == column)
        else {
            return Ok(false);
        };
        let may_have_it = |group: &usize| {
            let known = table.metadata().row_group(*group).column(index).statistics();
            let range = known.and_then(|statistics| {
                Some(statistics.min_bytes_opt()?..=statistics.max_bytes_opt()?)
            });
            range.is_none_or(|range| range.contains(&wanted.as_bytes()))
        };
        let groups = (0..table.metadata().num_row_groups()).filter(may_have_it).collect();
        let columns = ProjectionMask::leaves(table.parquet_schema(), [index]);
        let mut batches =
            table.with_row_groups(groups).with_projection(columns).build()?.map_while(Result::ok);
        Ok(batches.any(|batch| {
            batch
                .column(0)
                .as_string_opt::<i32>()
                .is_some_and(|texts| texts.iter().any(|text| text == Some(wanted)))
        }))
    };
    guarded(search).unwrap_or(false)
}

pub(crate) fn check_sums(source: &impl ChunkReader) -> io::Result<()> {
    guarded(|| verify(source, &ParquetMetaDataReader::new().parse_and_finish(source)?))
}

fn read_batches<R: ChunkReader + 'static>(
    source: R,
    narrow: impl FnOnce(ParquetRecordBatchReaderBuilder<R>) -> ParquetRecordBatchReaderBuilder<R>,
    each: &mut dyn FnMut(Record),
) -> io::Result<()> {
    let mut batches = guarded(|| {
        check_sums(&source)?;
        Ok(narrow(open(source)?.with_batch_size(BATCH_ROWS)).build()?)
    })?;
    while let Some(batch) = guarded(|| batches.next().transpose().map_err(io::Error::other))? {
        records(&batch)?.into_iter().for_each(&mut *each);
    }
    Ok(())
}

fn records(batch: &RecordBatch) -> io::Result<Vec<Record>> {
    let mut records = vec![Record::default(); batch.num_rows()];
    for (column, array) in batch.schema().fields().iter().zip(batch.columns()) {
        let Some(field) = Field::named(column.name()) else { continue };
        if array.logical_null_count() == array.len() {
            continue;
        }
        for (row, record) in records.iter_mut().enumerate().filter(|(row, _)| array.is_valid(*row))
        {
            let value = value(array, row, field.field_type).ok_or_else(|| {
                let (name, wanted) = (field.name, field.field_type.name());
                io::Error::other(format!("column {name} is {}, not a {wanted}", array.data_type()))
            })?;
            (field.set)(record, value);
        }
    }
    Ok(records)
}

pub(super) fn value(array: &dyn Array, row: usize, wanted: FieldType) -> Option<Value> {
    Some(match wanted {
        FieldType::Text => Value::Text(text(array, row)?),
        FieldType::Integer => {
            Value::Integer(integer(array, row).or_else(|| Some(float(array, row)? as i64))?)
        }
        FieldType::Float => {
            Value::Float(float(array, row).or_else(|| Some(integer(array, row)? as f64))?)
        }
        FieldType::Boolean => Value::Boolean(array.as_boolean_opt()?.value(row)),
        FieldType::Time => Value::Time(time(array, row)?),
        FieldType::List => {
            let list = array.as_list_opt::<i32>()?;
            let range = list.value_offsets()[row] as usize..list.value_offsets()[row + 1] as usize;
            let items = range.filter(|&at| list.values().is_valid(at));
            Value::List(items.map(|at| text(list.values(), at)).collect::<Option<_>>()?)
        }
        FieldType::Map => {
            let map = array.as_map_opt()?;
            let range = map.value_offsets()[row] as usize..map.value_offsets()[row + 1] as usize;
            let entries = range.map(|at| Some((text(map.keys(), at)?, text(map.values(), at)?)));
            Value::Map(entries.collect::<Option<std::collections::BTreeMap<_, _>>>()?.into())
        }
    })
}

fn text(array: &dyn Array, row: usize) -> Option<Text> {
    if let Some(dictionary) = array.as_dictionary_opt::<Int32Type>() {
        return text(dictionary.values(), dictionary.key(row)?);
    }
    match array.as_string_opt::<i32>() {
        Some(strings) => Some(strings.value(row).into()),
        None => integer(array, row).map(|number| number.to_string().into()),
    }
}

fn integer(array: &dyn Array, row: usize) -> Option<i64> {
    Some(match array.data_type() {
        DataType::Int64 => array.as_primitive::<Int64Type>().value(row),
        DataType::Int32 => array.as_primitive::<Int32Type>().value(row).into(),
        DataType::Int16 => array.as_primitive::<Int16Type>().value(row).into(),
        DataType::Int8 => array.as_primitive::<Int8Type>().value(row).into(),
        DataType::UInt64 => array.as_primitive::<UInt64Type>().value(row).try_into().ok()?,
        _ => return None,
    })
}

fn float(array: &dyn Array, row: usize) -> Option<f64> {
    match array.data_type() {
        DataType::Float64 => Some(array.as_primitive::<Float64Type>().value(row)),
        DataType::Float32 => Some(array.as_primitive::<Float32Type>().value(row).into()),
        _ => None,
    }
}

pub(super) fn time(array: &dyn Array, row: usize) -> Option<Timestamp> {
    let DataType::Timestamp(unit, _) = array.data_type() else {
        return Timestamp::parse(array.as_string_opt::<i32>()?.value(row));
    };
    Some(Timestamp::from_micros(match unit {
        TimeUnit::Second => {
            array.as_primitive::<TimestampSecondType>().value(row).saturating_mul(1_000_000)
        }
        TimeUnit::Millisecond => {
            array.as_primitive::<TimestampMillisecondType>().value(row).saturating_mul(1000)
        }
        TimeUnit::Microsecond => array.as_primitive::<TimestampMicrosecondType>().value(row),
        TimeUnit::Nanosecond => array.as_primitive::<TimestampNanosecondType>().value(row) / 1000,
    }))
}
