//! Plants secrets in every place and form that we know, has the server repeat them, and looks for
//! them in all that is written by default.

use std::sync::{Arc, Mutex};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::*;

const SEEDS: std::ops::Range<u64> = 0..12;
const TELLING: [&str; 12] = [
    "api key",
    "token",
    "secret",
    "password",
    "passwd",
    "access key",
    "private key",
    "credentials",
    "bearer token",
    "secret key",
    "pat",
    "pwd",
];
const OWNERS: [&str; 5] = ["db", "aws", "github", "my service", "stripe"];
const QUALIFIERS: [&str; 7] = ["", "", "prod", "ro", "base", "bedrock", "v2"];

struct Planter {
    dice: Rng,
    planted: Vec<String>,
}

impl Planter {
    fn new(seed: u64) -> Self {
        Self { dice: Rng::with_seed(seed), planted: Vec::new() }
    }

    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.dice.usize(..choices.len())]
    }

    /// Too short and too plain for its shape to give it away.
    fn secret(&mut self) -> String {
        let letter = [Rng::lowercase, Rng::alphabetic, Rng::alphanumeric][self.dice.usize(..3)];
        let secret: String = (0..self.dice.usize(10..18)).map(|_| letter(&mut self.dice)).collect();
        self.planted.push(secret.clone());
        secret
    }

    fn name(&mut self, joint: &str) -> String {
        let words = [self.pick(&OWNERS), self.pick(&TELLING), self.pick(&QUALIFIERS)].join(" ");
        words.trim().replace(' ', joint)
    }

    fn composite(&mut self) -> String {
        let form = self.pick(&[
            r#"{"Authorization":"Bearer @@"}"#,
            r#"{"headers": {"X-Api-Key": "@@"}}"#,
            "Server=db;User Id=sa;Password=@@;Encrypt=true",
            "host=db password=@@ dbname=crm",
            "postgres://app:@@@db:5432/crm",
            "jdbc:mysql://db/crm?user=app&password=@@",
            "app:@@@tcp(db:3306)/crm",
        ]);
        form.replacen("@@", &self.secret(), 1)
    }

    /// With no name or shape around them.
    fn repeated(&self) -> String {
        format!("refused {}", self.planted.join(" and "))
    }

    #[track_caller]
    fn assert_absent(&self, logs: &Logs, elsewhere: &str) {
        let files = logs.files("").into_iter().map(|it| text(&std::fs::read(it).unwrap()));
        let all = files.collect::<String>() + elsewhere;
        assert_has(&all, &["refused <"]);
        for secret in &self.planted {
            assert!(!all.contains(secret), "{secret} is in {all}");
        }
    }
}

fn message(mut message: Value) -> String {
    message["jsonrpc"] = "2.0".into();
    message.to_string()
}

#[test]
#[cfg(unix)]
fn none_from_a_commands_environment_its_earlier_calls_or_the_clients_answers_is_stored() {
    for seed in SEEDS {
        let (mut planter, logs) = (Planter::new(seed), Logs::new());
        let script = r#"while read -r line; do read -r reply <&3; printf '%s\n' "$reply"; done 3< "$FILES/replies"
            cat "$FILES/stderr" >&2; exit 1"#;
        let mut command = wrapped(&logs, &[], script);
        command.env("FILES", logs.beside(""));
        for number in 0..4 {
            command.env(planter.name("_").to_uppercase() + &"_X".repeat(number), planter.secret());
            command.env(format!("SETTING_{number}"), planter.composite());
        }
        command.arg(format!("--{}", planter.name("-"))).arg(planter.secret());
        let tool = json!({"name": "search", "description": planter.repeated(), "inputSchema": {"type": "object"}});
        let login =
            json!({planter.name("_"): planter.secret(), "deep": [{"text": planter.secret()}]});
        let form = json!({"action": "accept", "content": {"city": planter.secret()}});
        let sample =
            json!({"role": "assistant", "content": {"type": "text", "text": planter.secret()}});
        let ask = |id, method| message(json!({"id": id, "method": method, "params": {}}));
        let answer = |id, result| message(json!({"id": id, "result": result}));
        let mut talk = vec![
            (ask("l", "tools/list"), answer("l", json!({"tools": [tool]}))),
            (call_with(1, login), ok(1)),
            (call_with(2, json!({"file": "a".repeat(1_200_000)})), ok(2)),
        ];
        talk.extend((10..40).map(|id| (call(id), ok(id))));
        talk.extend([
            (call(3), ask("e", "elicitation/create")),
            (answer("e", form), ask("s", "sampling/createMessage")),
            (answer("s", sample), result_with(3, &planter.repeated(), true)),
        ]);
        let logged =
            format!("{}\nsent {}\n", planter.repeated(), result_with(1, &planter.secret(), false));
        std::fs::write(logs.beside("stderr"), logged).unwrap();
        std::fs::write(
            logs.beside("replies"),
            talk.iter().map(|it| it.1.clone() + "\n").collect::<String>(),
        )
        .unwrap();
        let mut running = Running::start(&mut command);
        for (sent, _) in &talk {
            running.send(sent);
            running.line();
        }
        running.close();
        assert_has(&logs.sessions("stderr_tail")[0], &["refused <secret>", "sent <message>"]);
        assert_has(&logs.calls("error_message").concat(), &["refused <secret>", "<arg:answer>"]);
        planter.assert_absent(&logs, "");
    }
}

#[test]
fn none_from_a_requests_or_a_responses_headers_is_in_a_file_a_metric_or_a_span() {
    use base64::Engine;
    for seed in SEEDS {
        let (mut planter, spans) = (Planter::new(seed), Arc::<Mutex<String>>::default());
        let (collected, upstream) = (spans.clone(), Listener::new());
        let collector = Listener::new().serve(move |mut wire| {
            collected.lock().unwrap().push_str(&text(&wire.message()));
            wire.send(response("200 OK", &["Connection: close"], ""));
        });
        let variables = [("OTEL_EXPORTER_OTLP_ENDPOINT", &*collector)];
        let mut proxy = Proxy::to(&format!("http://{}/", upstream.address()), &ADMIN, &variables);
        let login = format!(
            "{}:{}",
            planter.secret(),
            if seed % 2 == 0 { planter.secret() } else { "".into() }
        );
        let sent = [
            format!("Authorization: Basic {}", base64::prelude::BASE64_STANDARD.encode(login)),
            format!("X-{}: {}", planter.name("-"), planter.secret()),
            format!("Cookie: a={}", planter.secret()),
        ];
        let body = call_with(1, json!({"customer": planter.secret()}));
        let returned = [
            format!("Mcp-Session-Id: {}", planter.secret()),
            format!("Set-Cookie: b={}; Path=/", planter.secret()),
            format!(
                "X-{}: {}",
                planter.pick(&["Shard", "Build", "Git-Sha", "Debug"]),
                planter.repeated()
            ),
        ];
        let [sent, returned] = [&sent, &returned].map(|all| all.each_ref().map(String::as_str));
        let reply = response("200 OK", &returned, result_with(1, &planter.repeated(), true));
        proxy.pass_unchanged(&upstream, &post(&sent, body), &reply);
        proxy.logs.wait_for_calls(1);
        let (metrics, stderr) = (get(&proxy.process, "/metrics", &[]), proxy.stop().stderr);
        let spans = spans.lock().unwrap().clone();
        assert_has(&spans, &["refused <secret>"]);
        planter.assert_absent(&proxy.logs, &(metrics + &stderr + &spans));
    }
}

#[test]
fn none_from_a_clients_settings_is_printed_by_wrap_or_audit() {
    for seed in SEEDS {
        let (mut planter, home) = (Planter::new(seed), Logs::new());
        let variable = format!("{}={}", planter.name("_").to_uppercase(), planter.secret());
        let (flag, value) = (format!("--{}", planter.name("-")), planter.secret());
        let arguments = json!(["run", "-e", variable, "crm", flag, value, planter.composite()]);
        let settings = json!({"mcpServers": {"crm": {"command": "docker", "args": arguments}}});
        home.write(".cursor/mcp.json", settings.to_string());
        for words in [&["wrap", "--dry-run"][..], &["audit"]] {
            let ran = run(mcpblame().args(words).env(HOME, &home.path).current_dir(&home.path), "");
            let said = ran.text() + &ran.stderr;
            assert_has(&said, &["crm"]);
            assert!(!planter.planted.iter().any(|it| said.contains(it)), "{said}");
        }
    }
}
