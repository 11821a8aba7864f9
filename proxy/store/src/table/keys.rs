//! Parquet to keyed columns. Only the wanted columns are decoded, and a string that the file keeps
//! in a dictionary is hashed once.

use std::io;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type, Int64Type};
use arrow_array::{Array, RecordBatch};
use arrow_schema::{DataType, FieldRef, Schema};
use bytes::Bytes;
use mcpblame_record::{Event, Field, FieldType, Flag, Group, Record, text_key};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Encoding;
use parquet::file::metadata::ColumnChunkMetaData;

use super::checksum::verify;
use super::guard::guarded;
use super::rows::{time, value};
use crate::keyed::{KeyedRows, ReadGroup};
use crate::seen::IdKey;

const BATCH_ROWS: usize = 8192;
const UNGROUPED: [&str; 8] =
    ["id", "ts", "session_id", "run_id", "flags", "duration_ms", "request_bytes", "response_bytes"];

/// A table of calls or sessions, with the types that we write.
#[derive(Clone)]
pub(crate) struct KeyedTable {
    bytes: Bytes,
    table: ArrowReaderMetadata,
    groups: Arc<[Group]>,
}

impl KeyedTable {
    /// `None` for a table of other events, or with unusual types.
    pub(crate) fn open(bytes: Bytes, groups: Arc<[Group]>) -> io::Result<Option<Self>> {
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let table = guarded(|| Ok(ArrowReaderMetadata::load(&bytes, options)?))?;
        if groups.is_empty() || !table.schema().fields().iter().all(is_usual) {
            return Ok(None);
        }
        guarded(|| verify(&bytes, table.metadata()))?;
        Ok(Some(Self { bytes, table, groups }))
    }

    pub(crate) fn row_groups(&self) -> usize {
        self.table.metadata().num_row_groups()
    }

    /// After an error, `batches` has those before it.
    pub(crate) fn read(
        &self,
        row_group: usize,
        batches: &mut Vec<(KeyedRows, ReadGroup)>,
    ) -> io::Result<()> {
        guarded(|| {
            for batch in open_row_group(&self.bytes, &self.table, row_group, &self.groups)? {
                let (batch, groups) = (batch.map_err(io::Error::other)?, self.groups.clone());
                let rows = keyed(&batch, &groups);
                let is_in_group = |(_, it): &(usize, &FieldRef)| {
                    groups.iter().flatten().any(|name| name == it.name())
                };
                let kept = batch.schema_ref().fields().iter().enumerate().filter(is_in_group);
                let batch = batch
                    .project(&Vec::from_iter(kept.map(|it| it.0)))
                    .map_err(io::Error::other)?;
                batches.push((
                    rows,
                    Box::new(move |group, row| read_group(&batch, &groups[group], row)),
                ));
            }
            Ok(())
        })
    }
}

fn is_usual(column: &FieldRef) -> bool {
    let Some(field) = Field::named(column.name()) else { return true };
    let is_text = |it: &FieldRef| *it.data_type() == DataType::Utf8;
    let is_of_traffic = field.events.iter().any(|it| matches!(it, Event::Call | Event::Session));
    is_of_traffic
        && match (field.field_type, column.data_type()) {
            (FieldType::Text, DataType::Utf8)
            | (FieldType::Integer, DataType::Int64)
            | (FieldType::Float, DataType::Float64)
            | (FieldType::Boolean, DataType::Boolean)
            | (FieldType::Time, DataType::Timestamp(..)) => true,
            (FieldType::List, DataType::List(item)) => is_text(item),
            (FieldType::Map, DataType::Map(entry, _)) => {
                matches!(entry.data_type(), DataType::Struct(parts) if parts.iter().all(is_text))
            }
            _ => false,
        }
}

fn open_row_group(
    bytes: &Bytes,
    table: &ArrowReaderMetadata,
    index: usize,
    groups: &[Group],
) -> io::Result<ParquetRecordBatchReader> {
    let (leaves, row_group) = (table.parquet_schema(), table.metadata().row_group(index));
    let chunks_of = |root: usize| {
        let own =
            (0..leaves.num_columns()).filter(move |&it| leaves.get_column_root_idx(it) == root);
        own.map(|leaf| row_group.column(leaf))
    };
    let (mut columns, mut wanted) = (Vec::new(), Vec::new());
    for (root, column) in table.schema().fields().iter().enumerate() {
        let is_named = groups.iter().flatten().chain(&UNGROUPED).any(|it| it == column.name());
        let nulls = |chunk: &ColumnChunkMetaData| chunk.statistics()?.null_count_opt();
        // An empty list is counted as a null too, and no reader tells the two apart.
        let is_empty = chunks_of(root).all(|it| nulls(it) == Some(it.num_values() as u64));
        if is_named && (!is_empty || column.name() == "event") {
            wanted.push(root);
        }
        let keeps_dictionary = column.name() != "id" && chunks_of(root).all(is_all_dictionary);
        columns.push(if is_named && keeps_dictionary {
            as_dictionary(column)
        } else {
            column.clone()
        });
    }
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(columns)));
    let table = ArrowReaderMetadata::try_new(table.metadata().clone(), options)?;
    Ok(ParquetRecordBatchReaderBuilder::new_with_metadata(bytes.clone(), table)
        .with_projection(ProjectionMask::roots(leaves, wanted))
        .with_row_groups(vec![index])
        .with_batch_size(BATCH_ROWS)
        .build()?)
}

/// Asking for a dictionary where the writer gave up on one would have it built again.
fn is_all_dictionary(chunk: &ColumnChunkMetaData) -> bool {
    chunk.dictionary_page_offset().is_some()
        && chunk.page_encoding_stats_mask().is_none_or(|used| !used.is_set(Encoding::PLAIN))
}

fn as_dictionary(column: &FieldRef) -> FieldRef {
    let data_type = match column.data_type() {
        DataType::Utf8 => DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into()),
        DataType::List(item) => DataType::List(as_dictionary(item)),
        DataType::Map(entry, is_sorted) => DataType::Map(as_dictionary(entry), *is_sorted),
        DataType::Struct(parts) => DataType::Struct(parts.iter().map(as_dictionary).collect()),
        other => other.clone(),
    };
    Arc::new(column.as_ref().clone().with_data_type(data_type))
}

/// One to one in either argument.
fn mix(so_far: u64, next: u64) -> u64 {
    let product = (so_far ^ next).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    product ^ product >> 29
}

/// One for each row, and zero for a null.
fn keys_of(array: &dyn Array) -> Vec<u64> {
    let of_ranges = |offsets: &[i32], items: Vec<u64>| {
        let of_range = |ends: &[i32]| {
            items[ends[0] as usize..ends[1] as usize].iter().fold(1, |key, &item| mix(key, item))
        };
        offsets.windows(2).map(of_range).collect()
    };
    let mut keys: Vec<u64> = match array.data_type() {
        DataType::Utf8 => return array.as_string::<i32>().iter().map(text_key).collect(),
        DataType::Dictionary(..) => {
            let dictionary = array.as_dictionary::<Int32Type>();
            let values = keys_of(dictionary.values());
            let key = |code: &i32| values.get(*code as usize).copied().unwrap_or(0);
            dictionary.keys().values().iter().map(key).collect()
        }
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            of_ranges(lists.value_offsets(), keys_of(lists.values()))
        }
        DataType::Map(..) => {
            let maps = array.as_map();
            let entries = keys_of(maps.keys()).into_iter().zip(keys_of(maps.values()));
            of_ranges(maps.value_offsets(), entries.map(|(k, v)| mix(mix(1, k), v)).collect())
        }
        DataType::Timestamp(..) => (0..array.len())
            .map(|row| time(array, row).map_or(0, |it| mix(1, it.micros() as u64)))
            .collect(),
        DataType::Boolean => {
            array.as_boolean().values().iter().map(|it| 1 + u64::from(it)).collect()
        }
        _ => {
            let numbers = array.as_primitive::<Int64Type>().values().iter();
            numbers.map(|&it| mix(0x5851_F42D_4C95_7F2D, it as u64)).collect()
        }
    };
    if let Some(nulls) = array.nulls().filter(|it| it.null_count() > 0) {
        keys.iter_mut().zip(nulls).for_each(|(key, is_valid)| *key *= u64::from(is_valid));
    }
    keys
}

/// NaN stands for a null.
fn numbers_of(array: &dyn Array) -> Vec<f64> {
    match array.as_primitive_opt::<Float64Type>() {
        Some(floats) => floats.iter().map(|it| it.unwrap_or(f64::NAN)).collect(),
        None => {
            let integers = array.as_primitive::<Int64Type>().iter();
            integers.map(|integer| integer.map_or(f64::NAN, |it| it as f64)).collect()
        }
    }
}

fn rows_with(flags: &dyn Array, flag: Flag) -> Vec<bool> {
    let (lists, wanted) = (flags.as_list::<i32>(), text_key(Some(flag.word())));
    let words = keys_of(lists.values());
    let has_it = |ends: &[i32]| words[ends[0] as usize..ends[1] as usize].contains(&wanted);
    if words.contains(&wanted) {
        lists.value_offsets().windows(2).map(has_it).collect()
    } else {
        Vec::new()
    }
}

fn keyed(batch: &RecordBatch, groups: &[Group]) -> KeyedRows {
    let rows = batch.num_rows();
    let column = |name| batch.column_by_name(name);
    let of_column = |name| column(name).map_or_else(|| vec![0; rows], |it| keys_of(it));
    let numbers = |name| column(name).map_or_else(|| vec![f64::NAN; rows], |it| numbers_of(it));
    let of_group = |group: &Group| {
        let mut keys = vec![0; rows];
        for (name, array) in group.iter().filter_map(|name| Some((*name, column(name)?))) {
            // Files differ in the columns that they have.
            let salt = text_key(Some(name));
            for (key, next) in keys.iter_mut().zip(keys_of(array)) {
                *key = mix(*key ^ salt, next);
            }
        }
        keys
    };
    let ids = column("id").map(|ids| ids.as_string::<i32>().iter().map(|id| id.map(IdKey::new)));
    let times = column("ts");
    let time_of = |row| times.filter(|it| it.is_valid(row)).and_then(|it| time(it, row));
    KeyedRows {
        ids: ids.map_or_else(|| vec![None; rows], Iterator::collect),
        injected: column("flags").map(|it| rows_with(it, Flag::Injected)).unwrap_or_default(),
        times: (0..rows).map(time_of).collect(),
        session_ids: of_column("session_id"),
        run_ids: of_column("run_id"),
        durations_ms: numbers("duration_ms"),
        request_bytes: numbers("request_bytes").into_iter().map(|it| it as f32).collect(),
        response_bytes: numbers("response_bytes").into_iter().map(|it| it as f32).collect(),
        keys: groups.iter().map(of_group).collect(),
    }
}

fn read_group(batch: &RecordBatch, group: &Group, row: usize) -> Record {
    let mut record = Record::default();
    for field in group.iter().filter_map(|name| Field::named(name)) {
        let array = batch.column_by_name(field.name).filter(|it| it.is_valid(row));
        if let Some(value) = array.and_then(|array| value(array, row, field.field_type)) {
            (field.set)(&mut record, value);
        }
    }
    record
}
