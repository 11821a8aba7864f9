use std::fs;
#[cfg(unix)]
use std::os::unix::fs::PermissionsExt;
#[cfg(unix)]
use std::path::PathBuf;

use std::process::Stdio;

use serde_json::{Value, json};

use super::home::{Laptop, YES, entry, savings, servers_in};
use crate::support::*;

const JSON: &str = r#"// für Größe
{
	"theme": "dark", /* kept */
	"mcpServers": {
		"files": {
			"command": "npx", // the launcher
			"args": [
				// pinned
				"-y", "files@1.0.0", // trailing
			],
			"env": {"TOKEN": "s3cr3t-value"},
		},
		"no args": {
			"command": "C:\\Program Files\\s\u00e9rv.exe"
		},
		"commented": {
			"command": "a" , // why
			"cwd": "."
		},
		"-empty": {"args": [ ], "command": "b"},
		"漢": {"type": "stdio", "command": "c", "args": ["--", "--api-key", "k3y-in-args", 80, "https://h/s/k3y/mcp"]},
		"hosted": {"url": "https://mcp.example.com/s/k3y-in-path/mcp"},
	},
}"#;
const TOML: &str = r#"model = "o" # für Größe
mcp_servers.dotted.command = 'C:\bin\a.exe'
mcp_servers.inline = { command = "b", env = { TOKEN = "s3cr3t-value" } }

[mcp_servers.files]
	command = "npx"   # the launcher
	args = [
	  "-y", # yes
	  'files@1.0.0',
	]
[mcp_servers."漢".env]
A = "1"
[mcp_servers."漢"]
args = []
command = """c"""
[mcp_servers.last]
command = "d" # no line feed"#;

#[test]
fn every_clients_file_is_found_and_comes_back_byte_for_byte_with_no_trace() {
    let files = [
        (".config/Claude/claude_desktop_config.json", JSON.into()),
        (".claude.json", format!(r#"{{"projects": {{"/p": {JSON}}}}}"#)),
        (".cursor/mcp.json", JSON.into()),
        (".config/Code/User/profiles/1f/mcp.json", JSON.replace("mcpServers", "servers")),
        (
            ".config/Code/User/settings.json",
            format!(r#"{{"mcp": {}}}"#, JSON.replace("mcpServers", "servers")),
        ),
        (".codex/config.toml", TOML.into()),
        (".gemini/settings.json", JSON.into()),
        (".codeium/windsurf/mcp_config.json", JSON.into()),
        ("project/.mcp.json", JSON.into()),
        ("project/.codex/config.toml", TOML.into()),
    ];
    for saving in 0..savings("").len() {
        let laptop = Laptop::new();
        let paths =
            files.each_ref().map(|(name, text)| laptop.0.write(name, &savings(text)[saving]));
        let contents = || paths.each_ref().map(|path| fs::read(path).unwrap());
        let (before, listing) = (contents(), laptop.0.files(""));

        let ran = laptop.run("wrap", &YES);
        assert!(
            ran.code() == 0
                && ran.stderr.lines().count() == 1
                && ran.stderr.contains("does not exist")
        );
        assert_has(
            &ran.text(),
            &["Wrapped 50 servers in 10 files", "hosted: left as it is (remote", "(Gemini CLI)"],
        );
        assert_eq!(ran.text().matches("usually committed").count(), 2);
        assert!(!ran.text().contains("s3cr3t") && !ran.text().contains("k3y"), "{}", ran.text());
        assert_eq!(laptop.0.files(".original").len(), 10);

        let wrapped = contents();
        let again = laptop
            .run("wrap", &["--yes", "--command", "/opt/é/mcpblame", "--format", "json"])
            .json();
        assert!(contents() == wrapped, "{again}");
        assert_has(&laptop.run("unwrap", &["--yes"]).text(), &["Unwrapped 50 servers"]);
        assert!(contents() == before && laptop.0.files("") == listing);
    }
}

#[test]
fn what_is_added_follows_the_files_own_layout() {
    let laptop = Laptop::new();
    let (json, toml) =
        (laptop.0.write("a.json", JSON), laptop.0.write("a.toml", TOML.replace('\n', "\r\n")));
    laptop.run("wrap", &["../a.json", "../a.toml", "--yes", "--command", "mcpblame"]);
    assert_has(
        &fs::read_to_string(json).unwrap(),
        &[
            "\"mcpblame\", // the launcher\n\t\t\t\"args\": [\n\t\t\t\t// pinned\n\t\t\t\t\"stdio\",\n\t\t\t\t\"--server\",",
            "\"mcpblame\",\n\t\t\t\"args\": [\"--server\", \"no args\", \"--\", \"C:\\\\Program Files\\\\s\\u00e9rv.exe\"]\n",
            r#""mcpblame", "args": ["--server", "commented", "--", "a"] , // why"#,
            r#"["stdio", "--server=-empty", "--", "b" ]"#,
        ],
    );
    assert_has(
        &fs::read_to_string(toml).unwrap(),
        &[
            "\r\nmcp_servers.dotted.args = [\"--server\", \"dotted\", \"--\", 'C:\\bin\\a.exe']\r\n",
            r#"{ command = "mcpblame", args = ["--server", "inline", "--", "b"], env"#,
        ],
    );
}

#[test]
fn unwrap_keeps_what_was_edited_since_also_after_the_client_rewrote_the_file() {
    let servers = json!({"a": {"command": "x", "args": ["1"]}, "b": {"command": "y"}, "c": {"command": "z", "args": []}});
    let (laptop, path) = Laptop::with(".claude.json", servers.clone());
    laptop.run("wrap", &YES);
    let mut edited = servers_in(&path);
    edited["a"]["args"].as_array_mut().unwrap().push("2".into());
    edited["a"]["args"][4] = "x2".into();
    edited["new"] =
        json!({"command": "uvx", "args": ["mcpblame", "--capture", "all", "--", "w", "3"]});
    fs::write(&path, json!({"mcpServers": edited, "count": 7}).to_string()).unwrap();

    assert_has(
        &laptop.run("unwrap", &["--yes"]).text(),
        &["Backup: ", "new: left as it is (wrapped by hand"],
    );
    laptop.run("unwrap", &["--yes", "--server", "new"]);
    let mut expected = servers;
    expected["a"] = json!({"command": "x2", "args": ["1", "2"]});
    expected["new"] = json!({"command": "w", "args": ["3"]});
    assert_eq!(servers_in(&path), expected);
    assert_has(&fs::read_to_string(path).unwrap(), &["\"count\":7"]);
}

#[test]
#[cfg(unix)]
fn links_and_permissions_stay_and_a_backup_is_private() {
    let (laptop, real) =
        Laptop::with("dotfiles/cursor.json", json!({"a": {"command": "x"}, "b": {"command": "y"}}));
    let (link, before) = (laptop.0.path.join("project/.mcp.json"), fs::read(&real).unwrap());
    std::os::unix::fs::symlink("../dotfiles/cursor.json", &link).unwrap();
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    laptop.run("wrap", &[&YES[..], &["--server", "b"]].concat());
    let mode = |path: &PathBuf| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(["a", "b"].map(|key| servers_in(&real)[key]["command"].take()), ["x", YES[2]]);
    let backup = &laptop.0.files(".original")[0];
    assert!(
        link.is_symlink()
            && mode(&real) == 0o640
            && mode(backup) == 0o600
            && fs::read(backup).unwrap() == before
    );

    fs::set_permissions(&real, fs::Permissions::from_mode(0o444)).unwrap();
    let ran = laptop.run("unwrap", &["--yes"]);
    assert!(ran.code() == 1 && ran.stderr.contains("read-only"), "{}", ran.stderr);
}

#[test]
fn at_no_moment_is_there_a_copy_of_the_settings_beside_them() {
    let entry = json!({"command": "x", "env": {"TOKEN": "x".repeat(4 << 20)}});
    let (laptop, path) = Laptop::with(".cursor/mcp.json", json!({"a": entry}));
    let mut wrap = laptop.command(BINARY, &[&["wrap"][..], &YES].concat());
    let mut wrap = wrap.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while wrap.try_wait().unwrap().is_none() {
        assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
    }
    let command = std::path::absolute(YES[2]).unwrap();
    assert_eq!(servers_in(&path)["a"]["command"], command.to_str().unwrap());
}

#[test]
fn nothing_is_written_without_consent() {
    let (laptop, path) = Laptop::with(".cursor/mcp.json", json!({"files": {"command": "x"}}));
    let ran = laptop.run("wrap", &[]);
    assert!(
        ran.code() == 2 && ran.stderr.contains("--yes") && ran.text().contains("    - x\n    + ")
    );
    assert_eq!(laptop.run("wrap", &["--dry-run"]).code(), 0);
    assert_has(
        &laptop.run("wrap", &["--yes", "--server", "file"]).stderr,
        &["Did you mean `files`?"],
    );
    assert!(servers_in(&path)["files"]["command"] == "x" && laptop.0.files("").len() == 2);
}

#[test]
#[cfg(target_os = "linux")]
fn on_a_terminal_it_asks_and_refuses_a_file_that_changed_meanwhile() {
    for (answer, is_changed, expected) in [
        ("n", false, "Nothing was written"),
        ("y", true, "has changed since"),
        ("y", false, "Wrapped 1"),
    ] {
        let (laptop, path) = Laptop::with(".cursor/mcp.json", json!({"a": {"command": "x"}}));
        let line = format!("'{BINARY}' wrap --command mcpblame");
        let mut terminal =
            Running::start(&mut laptop.command("script", &["-qec", &line, "/dev/null"]));
        while !terminal.line().contains("+ mcpblame") {}
        if is_changed {
            fs::write(&path, r#"{"mcpServers": {"a": {"command": "newer"}}}"#).unwrap();
        }
        terminal.send(answer);
        assert_has(&terminal.wait().text(), &[expected]);
        assert_eq!(servers_in(&path)["a"]["command"] == "mcpblame", expected == "Wrapped 1");
    }
}

#[test]
fn a_broken_file_is_named_with_its_line_and_the_others_are_handled() {
    let servers = json!({"a": {"command": "x"}, "line": {"command": "npx -y crm"}, "odd": {"command": "x", "args": "y"}});
    let (laptop, good) = Laptop::with(".gemini/settings.json", servers);
    let broken = "{\n\"mcpServers\": {\n\"a\": {\"command\": \"x\" \"env\": \"s3cr3t\"}}}";
    let path = laptop.0.write(".cursor/mcp.json", broken);
    laptop.0.write(".codex/config.toml", "a = 1\nb = s3cr3t\n");
    laptop.0.write(".claude.json", "");
    let ran = laptop.run("wrap", &YES);
    assert_has(
        &ran.stderr,
        &["mcp.json, line 3: not valid JSON", "config.toml, line 2: not valid TOML"],
    );
    assert_has(&ran.text(), &["whole command line", "not a list", "Wrapped 1 server"]);
    assert!(ran.code() == 1 && !ran.stderr.contains("s3cr3t"));
    assert!(
        fs::read_to_string(path).unwrap() == broken
            && servers_in(&good)["a"]["args"].to_string().contains("--server")
    );
}

#[test]
#[cfg(unix)]
fn from_a_cache_it_writes_the_path_of_a_copy_and_mends_a_wrapper_that_has_gone() {
    let gone = json!({"command": "/gone/mcpblame", "args": ["--", "cat"]});
    let (laptop, path) =
        Laptop::with(".cursor/mcp.json", json!({"a": {"command": "cat"}, "b": gone}));
    let cache = laptop.0.write("uv/CACHEDIR.TAG", "").with_file_name("bin");
    run(mcpblame().arg("copy").arg(&cache), "");
    run(&mut laptop.command(cache.join("mcpblame").to_str().unwrap(), &["wrap", "--yes"]), "");
    fs::remove_dir_all(cache).unwrap();
    for entry in servers_in(&path).as_object().unwrap().values() {
        let arguments: Vec<_> =
            entry["args"].as_array().unwrap().iter().filter_map(Value::as_str).collect();
        assert_eq!(
            run(&mut laptop.command(entry["command"].as_str().unwrap(), &arguments), "hi\n").text(),
            "hi\n"
        );
    }
    // A client's file that still names the copy keeps it, whoever wrote that.
    let other = laptop.0.write("other.json", fs::read(&path).unwrap());
    laptop.run("unwrap", &["--yes", other.to_str().unwrap()]);
    assert_eq!(laptop.0.files("bin/mcpblame").len(), 1);
    laptop.run("wrap", &["--yes", "--command", "mcpblame"]);
    assert_eq!(servers_in(&path)["b"]["command"], "mcpblame");
    laptop.run("unwrap", &["--yes"]);
    assert!(laptop.0.files("bin/mcpblame").is_empty());
}

#[test]
fn an_entry_that_was_wrapped_by_hand_can_be_named_as_the_logs_name_it() {
    let servers = json!({"notes": entry("mcpblame -- uvx notes-mcp"), "crm": entry("uvx crm")});
    let (laptop, path) = Laptop::with(".cursor/mcp.json", servers);
    let ran = laptop.run("unwrap", &["--server", "notes-mcp", "--yes"]);
    assert_eq!((ran.code(), &servers_in(&path)["notes"]), (0, &entry("uvx notes-mcp")));
}
