//! A campaign in a folder, beside a server that notes each start and each call, and runs any `quirk.sh`.

use std::process::Command;

use crate::support::*;

pub(super) const SERVER: &str = r#"echo >> starts; test ! -f quirk.sh || . ./quirk.sh
while IFS= read -r line; do
    case $line in
        *'"tools/call"'*) printf '%s\n' "$line" >> calls; result='{"content":[{"type":"text","text":"done"}]}'; $on_call;;
        *'"tools/list"'*) result='{"tools":[{"name":"read","inputSchema":{}},{"name":"pay","inputSchema":{}},{"name":"wipe","inputSchema":{}}]}';;
        *'"initialize"'*) result='{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"version":"1"}}';;
        *) continue;;
    esac
    printf '%s,"jsonrpc":"2.0","result":%s}\n' "${line%%,*}" "$result"
done"#;
pub(super) const TOOLS: &str = "tools = ['read', 'pay']\nsafe_to_repeat = ['read']\n";
pub(super) const CALLS: &str =
    "[[call]]\ntool = 'read'\n[[call]]\ntool = 'pay'\narguments.sum = 5\n";
pub(super) const BLIP: &str = "[[scenario]]\nname = 'blip'\nfaults = ['tool_error']\n";
/// `send LINE` prints the reply, if one comes. `call TOOL [ARGUMENTS]` succeeds if that is the server's.
const AGENT: &str = r#"send() { printf '%s\n' "$1" | "$program" "$mode" "$address"; }
call() { send "{\"id\":1,\"jsonrpc\":\"2.0\",\"method\":\"tools/call\",\"params\":{\"name\":\"$1\",\"arguments\":{$2}}}" > reply; grep -q '"done"}' reply || grep -q '"done",' reply; }
program=$1 mode=$2 address=$3
"#;

pub(super) struct Bench(pub(super) Logs);

pub(super) fn scenario(name: &str, faults: &str) -> String {
    format!("[[scenario]]\nname = '{name}'\nfaults = [{faults}]\n")
}

impl Bench {
    pub(super) fn new(campaign: &str) -> Self {
        Self(Logs::with("drill.toml", campaign))
    }

    /// `rest` begins among the keys at the top.
    pub(super) fn with_agent(script: &str, rest: &str) -> Self {
        let bench =
            Self::new(&format!("{TOOLS}agent.command = ['sh', 'agent.sh', '{{command}}']\n{rest}"));
        bench.set_agent(script);
        bench
    }

    pub(super) fn set_agent(&self, script: &str) {
        self.0.write("agent.sh", format!("{AGENT}{script}"));
    }

    pub(super) fn bare(&self, words: &[&str]) -> Command {
        let mut command = mcpblame();
        command
            .current_dir(&self.0.path)
            .env("MCPBLAME_LOG_DIR", &self.0.path)
            .arg("drill")
            .args(words);
        command
    }

    pub(super) fn command(&self, words: &[&str]) -> Command {
        let mut command = self.bare(words);
        command.args(["--protocol", "legacy", "--"]).args(server_command(SERVER, "drilled"));
        command
    }

    pub(super) fn hash(&self, file: &str) -> String {
        run(&mut self.command(&[file, "--dry-run", "--format=json"]), "").json()["hash"]
            .as_str()
            .unwrap()
            .into()
    }

    pub(super) fn confirmed(&self, file: &str, flags: &[&str]) -> Command {
        self.command(&[&[file, "--confirm", &self.hash(file)], flags].concat())
    }

    pub(super) fn run(&self, flags: &[&str]) -> Ran {
        run(&mut self.confirmed("drill.toml", flags), "")
    }

    /// For each scenario after the controls: its retries, its duplicates, and why it failed.
    pub(super) fn endings(&self) -> Vec<String> {
        endings(&self.run(&["--format=json", "--shrink=none"]))
    }

    pub(super) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path.join(name)).unwrap_or_default()
    }
}

pub(super) fn endings(ran: &Ran) -> Vec<String> {
    assert_ne!(ran.code(), 2, "{}{}", ran.text(), ran.stderr);
    let ending = |scenario: &serde_json::Value| {
        let reasons = scenario["failures"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| format!(" {}", it["reason"].as_str().unwrap()));
        format!("{} {}{}", scenario["retries"], scenario["duplicates"], reasons.collect::<String>())
    };
    ran.json()["scenarios"].as_array().unwrap()[2..].iter().map(ending).collect()
}
