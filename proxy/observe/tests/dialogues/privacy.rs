//! Personal data is planted in arguments and in what servers write, and looked for in the records.

use fastrand::Rng;
use mcpblame_observe::*;
use serde_json::{Value, json};

use crate::scene::*;

/// Some are also English words, as real names are.
const GIVEN: &str = "Maria John Aisha Wei Yuki Olga Pierre Jürgen Siobhán Priya Rahul Mohammed \
    Fatima Chen Ji-woo Thảo Minh Kwame Ngozi Chloé José Inés Lars Björn Anna Piotr Zsófia Mehmet \
    Ayşe Giulia Luca Noah Emma Liam Sofia Mateo Amara Tariq Leila Hiroshi Mei Arjun Sven Ingrid \
    Dmitri Nikos Eleni Tomás Ana João Bola Sipho Moana Yosef Dalia Reza Nam Putri Mark Rose Grace \
    Иван Ольга Γιώργος محمد فاطمة דוד 伟 さくら 민준 प्रिया สมชาย";
const FAMILY: &str = "Lopez Smith Nakamura Müller O'Brien McDonald Nguyễn Kowalski Ivanov Okafor \
    Patel Kumar Singh Zhang Wang Li Kim Park Tanaka García Rossi Dubois Jansen Andersson Yılmaz \
    Papadopoulos Cohen Haddad Mensah Silva Costa Novák Nagy Popescu Virtanen Hansen Murphy Jones \
    Williams Taylor Brown Young Baker Hall Wood Long Al-Sayed Fernández Schmidt Dlamini Santos \
    Петров Смирнова Νικολάου الحسن כהן 张 佐藤 김 शर्मा";
const STREETS: &str = "Elm Oak Maple Baker Victoria Kingsley Rivoli Goethe Mozart Bolívar Sakura \
    Highland Cedar Jefferson Abbey Sunset Lincoln Willow";
const CITIES: &str = "Springfield Lyon München Kraków Osaka Lagos Mumbai Bogotá Leeds Austin";
const TOPICS: &str = "divorce hiv salary resume passport mortgage diagnosis invoice lawsuit taxes";

/// The server's own words, with `{}` for the value.
const SENTENCES: [&str; 12] = [
    "No contact {}",
    "{} was not found",
    "Error: could not deliver to {}: rejected",
    "Customer {} has no open account",
    "Input should be a valid integer [type=int_parsing, input_value='{}', input_type=str]",
    r#"duplicate key value violates unique constraint. DETAIL: Key (owner)=({}) already exists."#,
    r#"{"error":{"message":"no match","closest":"{}"}}"#,
    "ENOENT: no such file or directory, open '/srv/data/{}'",
    "GET https://api.example.com/v1/people/{} failed: 404 Not Found",
    "Permission denied. It belongs to {}.",
    "KeyError: '{}'",
    "[info] synced {} in 12ms",
];

struct Planted {
    value: String,
    /// The words that would give it away.
    telling: Vec<String>,
}

fn pick<'a>(dice: &mut Rng, list: &'a str) -> &'a str {
    dice.choice(list.split_whitespace().collect::<Vec<_>>()).unwrap()
}

fn plant(dice: &mut Rng) -> Planted {
    let [given, family, street, city, topic] =
        [GIVEN, FAMILY, STREETS, CITIES, TOPICS].map(|list| pick(dice, list));
    let [area, exchange, line] =
        [200..1000, 200..1000, 1000..10000].map(|range| dice.u32(range).to_string());
    let ending = pick(dice, "pdf docx xlsx txt md jpg json");
    let (value, telling) = match dice.u8(0..10) {
        0..3 => (format!("{given} {family}"), vec![given, family]),
        3 => (format!("{given}.{family}").to_lowercase(), vec![given, family]),
        4 => (format!("({area}) {exchange}-{line}"), vec![&*exchange, &line]),
        5 => (format!("+44 {area} {exchange} {line}"), vec![&*area, &exchange, &line]),
        6 => (format!("{area} {street} Street, {city} {line}"), vec![street, city, &line]),
        7 => (format!("{street}straße {area}, {line} {city}"), vec![city, &line]),
        8 => (format!("{family}_{topic}.{ending}"), vec![family, topic]),
        _ => (format!("{topic} {given} {line}.{ending}"), vec![given, &line]),
    };
    Planted { value, telling: telling.into_iter().map(str::to_lowercase).collect() }
}

/// As servers give a value back.
fn rewritten(dice: &mut Rng, value: &str) -> String {
    let words = || value.split([' ', '_']);
    match dice.u8(0..8) {
        0 => value.to_lowercase(),
        1 => value.to_uppercase(),
        2 => words().rev().collect::<Vec<_>>().join(", "),
        3 => words().collect::<Vec<_>>().join("-").to_lowercase(),
        4 => url::form_urlencoded::byte_serialize(value.as_bytes()).collect(),
        _ => value.to_owned(),
    }
}

/// All the text that is stored when a server says `said` in one of its four ways.
fn stored(dice: &mut Rng, arguments: Value, said: &str) -> String {
    let sentence = dice.choice(SENTENCES).unwrap().replace("{}", said);
    let mut scene = Scene::stdio(|_| {});
    scene.client(request(1, "tools/call", json!({"name": "find", "arguments": arguments})));
    match dice.u8(0..5) {
        0 => scene.server(&sentence),
        1 => {
            scene.input(Input::Stderr, &sentence);
            scene.input(Input::Exited(ChildExit::Code(1)), "");
        }
        2 => scene.server(result(1, json!({"structuredContent": {said: {"n": 1}, "total": 1}}))),
        _ => scene.server(tool_error(1, &sentence)),
    }
    let records = scene.finish().0;
    let fields = ["error_message", "stderr_tail", "message", "paths"];
    let texts = records.iter().flat_map(|it| fields.map(|name| &it[name]));
    texts.filter(|it| !it.is_null()).map(Value::to_string).collect::<String>().to_lowercase()
}

/// The cases in which a telling word was stored.
fn leaks(cases: usize, is_argument: bool) -> Vec<String> {
    let dice = &mut Rng::with_seed(26);
    let leak = |_| {
        let Planted { value, telling } = plant(dice);
        let arguments = json!({"query": if is_argument { &value } else { "open deals" }});
        let said = rewritten(dice, &value);
        let text = stored(dice, arguments, &said);
        let mut words = text.split(|it: char| !it.is_alphanumeric());
        // The sentences have a 404 of their own.
        words.any(|word| word != "404" && telling.iter().any(|it| it == word)).then_some(text)
    };
    (0..cases).filter_map(leak).collect()
}

#[test]
fn nothing_that_was_planted_in_an_argument_is_stored() {
    assert_eq!(leaks(5000, true), [""; 0]);
}

#[test]
fn at_most_one_in_a_hundred_of_what_a_server_adds_by_itself_is_stored() {
    let found = leaks(5000, false);
    assert!(found.len() <= 50, "{} of 5000: {found:#?}", found.len());
}
