//! DuckDB views over JSONL and Parquet alike.
//!
//! Left alone, DuckDB guesses JSON columns from the first rows and then misses a failure that
//! comes late. So every column is declared.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Write;
use std::path::{Path, PathBuf};

use mcpblame_record::{
    ColumnSink, Columns, Event, FIELDS, Fault, Field, FieldType, Group, Record, Selection,
    Timestamp,
};
use rayon::prelude::*;

use crate::read::{self, Form, LogFile};
use crate::{Logs, Unread, table};

const VIEWS: &str = include_str!("views.sql");
/// `read_json` takes 3 ms to open each file, each time that a query reads it. In smaller files than
/// this, that costs more than its faster parsing saves.
const SMALL_FILE_BYTES: u64 = 512 << 10;
const MANY_FILES: usize = 16;
/// The views need these of every line.
const USED_BY_VIEWS: [&str; 12] = [
    "event",
    "id",
    "ts",
    "session_id",
    "server",
    "server_version",
    "transport",
    "flags",
    "method",
    "outcome",
    "failed",
    "counted",
];
const FIELDS_PER_PART: usize = 8;

/// Has every field decoded, so that damage in any shows, and notes whether there is a record at all.
struct Survey {
    has_records: bool,
}

impl ColumnSink for Survey {
    fn add(&mut self, record: Record) {
        self.has_records |= record.event().is_some();
    }

    fn groups(&self) -> Option<Vec<Group>> {
        let keyed = FIELDS.iter().filter(|it| it.field_type != FieldType::Float);
        Some(vec![keyed.map(|it| it.name).collect()])
    }

    fn add_columns(&mut self, columns: &Columns<'_>) {
        let is_record = |row: &usize| (columns.read)(0, *row).event().is_some();
        self.has_records = self.has_records || columns.rows.iter().any(is_record);
    }
}

/// The SQL, what could not be read, and whether there are any records.
pub fn views(logs: &Logs, selection: &Selection) -> (String, Unread, bool) {
    logs.bring_all();
    let (regular, pipes): (Vec<_>, Vec<_>) =
        logs.files().into_iter().partition(|it| it.path.is_file());
    let mut survey = Survey { has_records: false };
    let (mut unread, forms) =
        logs.scan_files(regular.iter().map(|it| it.path.clone()).collect(), &mut survey);
    let with_form = |(file, form): (LogFile, Form)| match form {
        Form::PlainJsonl if !extension_matches_content(&file.path) => (file, Form::Irregular),
        form => (file, form),
    };
    let mut files: Vec<_> = regular.into_iter().zip(forms).map(with_form).collect();

    // DuckDB would misread these, so the rows that we can read go into the SQL itself.
    let mut inline = Vec::new();
    let mut keep = |record: Record| {
        let mut line = Vec::new();
        record.write_line(&mut line);
        inline.push(format!("({})", quote(String::from_utf8_lossy(&line).trim_end())));
    };
    for (file, _) in files.iter().filter(|it| it.1 == Form::Irregular) {
        read::read_file(Some(&file.path), &mut Unread::default(), &mut keep);
    }
    for path in
        logs.has_stdin().then_some(None).into_iter().chain(pipes.iter().map(|it| Some(&*it.path)))
    {
        read::read_file(path, &mut unread, &mut keep);
    }
    files.extend(pipes.into_iter().map(|it| (it, Form::Irregular)));

    let killed: Vec<_> = logs.liveness().killed().map(|(nonce, _)| quote(nonce)).collect();
    let columns_of = |event| Event::parse(event).into_iter().flat_map(Field::for_event);
    let mut sql = String::new();
    for (index, part) in VIEWS.split(['«', '»']).enumerate() {
        sql += &match part {
            _ if index % 2 == 0 => part.to_owned(),
            "sources" => sources(&files, &inline),
            "servers" if selection.servers.is_empty() => "true".to_owned(),
            "servers" => {
                format!("server IN ({})", join(selection.servers.iter().map(|it| quote(it))))
            }
            "ids" => id_filters(selection),
            "drills" if selection.has_injected => "true".to_owned(),
            "drills" => "NOT coalesce(list_contains(flags, 'injected'), false)".to_owned(),
            "period" => period(selection),
            "fault" => Fault::in_sql(),
            "killed" => format!("[{}]::VARCHAR[]", killed.join(", ")),
            "unread" => unread_rows(&unread),
            event => join(columns_of(event).map(|it| format!("\"{}\"", it.name))),
        };
    }
    (sql, unread, survey.has_records || !inline.is_empty())
}

/// DuckDB takes a file's compression from its name.
fn extension_matches_content(path: &Path) -> bool {
    let mut magic = [0; 2];
    let _ = std::fs::File::open(path)
        .and_then(|mut file| std::io::Read::read_exact(&mut file, &mut magic));
    let ending =
        path.extension().and_then(|it| it.to_str()).filter(|it| ["gz", "zst"].contains(it));
    ending
        == match magic {
            [0x1F, 0x8B] => Some("gz"),
            [0x28, 0xB5] => Some("zst"),
            _ => None,
        }
}

fn quote(text: &str) -> String {
    // The shell reads its input a line at a time, and a terminal may be showing it.
    let escape = |c: char| match c {
        '\'' => "''".to_owned(),
        _ if c.is_control() => format!("' || chr({}) || '", c as u32),
        _ => c.to_string(),
    };
    format!("'{}'", text.chars().map(escape).collect::<String>())
}

fn join(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().collect::<Vec<_>>().join(", ")
}

fn sql_type(field: &Field) -> &'static str {
    match field.field_type {
        FieldType::Text => "VARCHAR",
        FieldType::Integer => "BIGINT",
        FieldType::Float => "DOUBLE",
        FieldType::Boolean => "BOOLEAN",
        FieldType::Time => "TIMESTAMP",
        FieldType::List => "VARCHAR[]",
        FieldType::Map => "MAP(VARCHAR, VARCHAR)",
    }
}

fn columns<'a>(fields: impl IntoIterator<Item = &'a Field>) -> String {
    join(fields.into_iter().map(|field| format!("\"{}\": '{}'", field.name, sql_type(field))))
}

/// As `from_json` takes it.
fn structure<'a>(fields: impl IntoIterator<Item = &'a Field>) -> String {
    quote(&format!("{{{}}}", columns(fields).replace('\'', "\"")))
}

fn has_many_small_files(files: &[(LogFile, Form)]) -> bool {
    let plain = files.iter().filter(|it| it.1 == Form::PlainJsonl);
    let sizes: Vec<_> = plain.filter_map(|it| Some(it.0.path.metadata().ok()?.len())).collect();
    sizes.len() > MANY_FILES && sizes.iter().sum::<u64>() < SMALL_FILE_BYTES * sizes.len() as u64
}

/// Each line is parsed again for each part, but DuckDB leaves out the parts that a query does not use.
fn from_objects(files_and_options: &str) -> String {
    let (first, others): (Vec<_>, Vec<_>) =
        FIELDS.iter().partition(|it| USED_BY_VIEWS.contains(&it.name));
    // No filter is pushed through a list's `unnest`. One that was would parse each line once more.
    let first = format!("unnest([from_json(json, {})], max_depth := 2)", structure(first));
    let parts = others
        .chunks(FIELDS_PER_PART)
        .map(|part| format!("\n    unnest(from_json(json, {}))", structure(part.iter().copied())));
    format!("SELECT {first}, {}\nFROM read_ndjson_objects({files_and_options})", join(parts))
}

fn sources(files: &[(LogFile, Form)], inline: &[String]) -> String {
    let nothing =
        join(FIELDS.iter().map(|field| format!("NULL::{} AS \"{}\"", sql_type(field), field.name)));
    let mut sql = format!("SELECT {nothing} WHERE false");
    if let Some(paths) = patterns(files, |it| it.1 == Form::PlainJsonl) {
        // The errors that it ignores are listed in `unread`, or are a line still being written.
        let files_and_options =
            format!("{paths},\n    ignore_errors = true, hive_partitioning = false");
        sql += "\nUNION ALL BY NAME\n";
        sql += &match has_many_small_files(files) {
            true => from_objects(&files_and_options),
            false => format!(
                "FROM read_json({files_and_options}, format = 'newline_delimited',\n    columns = {{{}}})",
                columns(FIELDS)
            ),
        };
    }
    if let Some(tables) = tables(files) {
        let typed = join(FIELDS.iter().map(|field| match field.field_type {
            // A plain cast would give the reader's local time.
            FieldType::Time => format!("make_timestamp(epoch_us(\"{0}\")) AS \"{0}\"", field.name),
            _ => format!("\"{0}\"::{1} AS \"{0}\"", field.name, sql_type(field)),
        }));
        let absent = join(FIELDS.iter().map(|field| match field.field_type {
            FieldType::Time => format!("NULL::TIMESTAMPTZ AS \"{}\"", field.name),
            _ => format!("NULL::{} AS \"{}\"", sql_type(field), field.name),
        }));
        let _ = write!(
            sql,
            "\nUNION ALL BY NAME\nSELECT {typed} FROM (\n    \
             {tables}\n    \
             UNION ALL BY NAME SELECT {absent} WHERE false)"
        );
    }
    if !inline.is_empty() {
        let structure = structure(FIELDS);
        let rows = inline.join(",\n");
        let _ = write!(
            sql,
            "\nUNION ALL BY NAME\nSELECT unnest(from_json(line, {structure})) FROM (VALUES\n{rows}) AS inline(line)"
        );
    }
    sql
}

/// `union_by_name` reads every file's footer whenever a view is made or used. Many files are therefore
/// sorted by their columns here, and read without it.
fn tables(files: &[(LogFile, Form)]) -> Option<String> {
    let all =
        || files.iter().filter(|(_, form)| *form == Form::Parquet).map(|(file, _)| &file.path);
    let read =
        |paths, options| format!("FROM read_parquet({paths}, {options}hive_partitioning = false)");
    if all().count() <= MANY_FILES {
        return Some(read(patterns(files, |it| it.1 == Form::Parquet)?, "union_by_name = true, "));
    }
    let kinds: HashMap<_, _> =
        Vec::from_iter(all()).into_par_iter().map(|path| (path, table::kind_of(path))).collect();
    let reads = BTreeSet::from_iter(kinds.values()).into_iter().filter_map(|kind| {
        let from = read(patterns(files, |it| kinds.get(&it.0.path) == Some(kind))?, "");
        // With the event as a constant, a query opens no file of another.
        let event = kind.as_ref().and_then(|it| it.event);
        Some(
            event.map_or(String::new(), |event| {
                format!("SELECT * REPLACE ('{}' AS event) ", event.word())
            }) + &from,
        )
    });
    reads.reduce(|a, b| format!("{a}\n    UNION ALL BY NAME {b}"))
}

/// Globs where they match only good files, so that the views also see files that come later.
fn patterns(
    files: &[(LogFile, Form)],
    is_wanted: impl Fn(&(LogFile, Form)) -> bool,
) -> Option<String> {
    let literal = |path: &Path| {
        let escape = |c: char| if "*?[".contains(c) { format!("[{c}]") } else { c.to_string() };
        path.to_string_lossy().chars().map(escape).collect::<String>()
    };
    let mut groups = BTreeMap::<PathBuf, Vec<_>>::new();
    for entry @ (file, _) in files.iter().filter(|(_, form)| *form != Form::Gone) {
        let (parent, name) = (file.path.parent()?, crate::folder::file_name(&file.path));
        let folder =
            match parent.parent().filter(|_| crate::folder::file_name(parent).starts_with("date="))
            {
                Some(table) => Path::new(&literal(table)).join("date=*"),
                None => literal(parent).into(),
            };
        let ending =
            [".jsonl", ".json", ".parquet"].into_iter().find(|ending| name.ends_with(ending));
        let glob =
            ending.filter(|_| file.is_from_folder).map(|ending| folder.join(format!("*{ending}")));
        groups.entry(glob.unwrap_or_else(|| literal(&file.path).into())).or_default().push(entry);
    }
    let mut paths = Vec::new();
    for (glob, members) in groups {
        if members.iter().all(|it| is_wanted(it)) && !matches_more(&glob, members.len()) {
            paths.push(glob.to_string_lossy().into_owned());
        } else {
            let good = members.iter().filter(|it| is_wanted(it));
            paths.extend(good.map(|(file, _)| literal(&file.path)));
        }
    }
    (!paths.is_empty()).then(|| format!("[{}]", join(paths.iter().map(|path| quote(path)))))
}

/// Hidden files, links to files already named, and other dates than the one asked for.
fn matches_more(pattern: &Path, expected: usize) -> bool {
    glob::glob(&pattern.to_string_lossy()).map_or(true, |matches| matches.count() > expected)
}

fn id_filters(selection: &Selection) -> String {
    let events = join(Selection::SERVER_EVENTS.iter().map(|it| quote(it.word())));
    let filters = selection.id_filters().map(|(field, wanted)| {
        format!("({field} IN ({}) OR event IN ({events}))", join(wanted.iter().map(|it| quote(it))))
    });
    filters.reduce(|a, b| format!("{a} AND {b}")).unwrap_or_else(|| "true".to_owned())
}

fn period(selection: &Selection) -> String {
    let bound =
        |operator, time: Timestamp| format!("ts {operator} make_timestamp({})", time.micros());
    let bounds =
        [selection.since.map(|it| bound(">=", it)), selection.until.map(|it| bound("<", it))];
    bounds
        .into_iter()
        .flatten()
        .reduce(|a, b| format!("{a} AND {b}"))
        .unwrap_or_else(|| "true".to_owned())
}

fn unread_rows(unread: &Unread) -> String {
    let row = |problem: &crate::Problem| {
        let line = problem.line.map_or("NULL".to_owned(), |line| line.to_string());
        format!(",\n    ({}, {line}, {})", quote(&problem.file), quote(&problem.cause))
    };
    unread.problems.iter().map(row).collect()
}
