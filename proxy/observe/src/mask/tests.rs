use super::*;

fn with_arguments(arguments: &str, text: &str) -> String {
    let request = format!(r#"{{"id":1,"params":{{"name":"crm_search","arguments":{arguments}}}}}"#);
    head(text, 1024, &Known { requests: vec![request.as_bytes()], ..Known::default() })
}

#[test]
fn secrets_are_masked_in_every_usual_setting() {
    for (text, masked) in [
        ("Authorization: Bearer abc", "Authorization: Bearer <secret>"),
        ("sent bearer aB3dEfGh.", "sent bearer <secret>."),
        ("Cookie: a=1; b=2\nnext", "Cookie: <secret>\nnext"),
        ("GET https://h/p?token=x&y=2 failed", "GET https://h/p?<secret> failed"),
        ("postgres://app:p/w@db:5432/crm", "postgres://<secret>@db:5432/crm"),
        ("run --api-key hunter2 -e TOKEN=x9", "run --api-key <secret> -e TOKEN=<secret>"),
        ("['--api-key', 'hunter2']", "['--api-key', '<secret>']"),
        (r#"{"password": "two \" words", "n": 1}"#, r#"{"password": "<secret>", "n": 1}"#),
        (r#"{\"client_secret\":\"x\"}"#, r#"{\"client_secret\":\"<secret>\"}"#),
        ("key ghp_16C7e42F292c6912E7 is bad", "key <secret> is bad"),
        ("jwt eyJhbGciOiJIUzI1NiJ9.e30.c2ln!", "jwt <secret>!"),
        ("-----BEGIN PRIVATE KEY-----\nMIIE\n-----END PRIVATE KEY-----\nok", "<secret>\nok"),
        ("no session 3f2b8c1e-9d4a-4f6b-8e2a-7c5d1b0a9e3f", "no session <masked>"),
        ("mail ann.lee+x@corp.example.", "mail <email>."),
    ] {
        assert_eq!(head(text, 1024, &Known::default()), masked);
    }
}

#[test]
fn an_argument_is_masked_in_code_and_in_hosts_also_when_joined_or_without_its_accents() {
    let masked = |text| with_arguments(r#"{"who":"José Müller"}"#, text);
    assert_eq!(masked("undefined (reading 'jose_muller')"), "undefined (reading '<arg:who>')");
    assert_eq!(masked("ENOTFOUND josemuller.example.com"), "ENOTFOUND <arg:who>");
}

#[test]
fn what_explains_an_error_is_kept() {
    for text in [
        "MCP error -32602: Unrecognized key: \"include_archived\"",
        "Bearer token missing; token: Required",
        "SyntaxError: Unexpected token: }",
        "File \"/opt/app/python3.11/site-packages/mcp/server.py\", line 12",
        "cannot find @modelcontextprotocol/sdk@1.32.3 at https://h:8080/@scope/name",
        "max_tokens must be at most 100, and the request timed out after 30000ms",
        "ImportError: cannot import name 'McpError' from 'mcp.shared.exceptionz'",
        "TypeError: q.trimm is not a function",
        "ModuleNotFoundError: No module named 'pydantic_core._pydantic_core'",
        "AttributeError: 'Server' object has no attribute 'list_resourcez'",
        "TypeError: Cannot read properties of undefined (reading 'typeNamez')",
        "Error [ERR_MODULE_NOT_FOUND]: Cannot find package 'left-pad'",
        "getaddrinfo ENOTFOUND api.stripe.com; connect ECONNREFUSED 10.0.3.7:5432",
        "upstream returned 502 Bad Gateway: Internal Server Error, Too Many Requests",
        "Failed to refresh access token: invalid_grant",
        "failed to read secret: permission denied",
        "Missing API key: OPENAI_API_KEY",
        "sh: 1: jq: not found",
        "spawn ffmpegz ENOENT; libnss3.so: cannot open; SQLSTATE[23000]",
        "Page not found. Field required. The process doesn't accept input",
        "ORA-00942: table or view does not exist (SQLSTATE 42P01)",
        "Unsupported protocol version: 2026-07-28",
        "  File \"/env/lib/site-packages/qux/zorg.py\", line 173, in mainz\n    @srv.listz(cfgz)",
        "    at async frobnicate (/app/node_modules/zod/v4/qux.js:120:15)",
    ] {
        assert_eq!(head(text, 1024, &Known::default()), text);
    }
}

#[test]
fn what_nothing_vouches_for_is_masked() {
    for (text, masked) in [
        ("Manager of Okonkwo is not defined", "Manager of <masked> is not defined"),
        ("Zorbo INVALID_SESSION_ID", "<masked> INVALID_SESSION_ID"),
        ("No contact named Ann Nakamura", "No contact named <masked>"),
        ("Customer Mark Page has no account", "Customer <masked> has no account"),
        ("no user jsmith, mia_li_3668 or 张伟", "no user <masked> or <masked>"),
        ("cannot call +1 415-555-0132 now", "cannot call +1 <n> now"),
        ("total price is 305, but paid 25.50", "total price is <n>, but paid <n>"),
        ("bad zip code 94110, born 1980-05-12", "bad zip code <n>, born <n>"),
        ("cannot open /home/mark/tax_return.pdf", "cannot open /home/<masked>"),
        (
            "    at run (/Users/Ana Ruiz/app/qux.js:1:5)",
            "    at run (/Users/<masked>/app/qux.js:1:5)",
        ),
    ] {
        assert_eq!(head(text, 1024, &Known::default()), masked);
    }
}

#[test]
fn a_tool_lists_words_are_kept_unless_an_argument_has_them() {
    let mut tools = ToolWords::default();
    tools.add(r#"[{"name":"zorg_list","description":"Lists\nZorgs, or 笔记"}]"#);
    let request = br#"{"params":{"name":"zorg_list","arguments":{"kind":"zorgs"}}}"#;
    let known = |requests| Known { requests, tools: Some(&tools), ..Known::default() };
    let text = "zorg_list found no Zorgs or 笔记 for Zed";
    assert_eq!(head(text, 99, &known(vec![])), "zorg_list found no Zorgs or 笔记 for <masked>");
    assert_eq!(
        head(text, 99, &known(vec![request])),
        "zorg_list found no <arg:kind> or 笔记 for <masked>"
    );
}

#[test]
fn a_mask_takes_whole_words_and_leaves_the_errors_own() {
    for (arguments, text, masked) in [
        (r#"{"name":"Will Long"}"#, "no user long, will", "no user <arg:name>"),
        (r#"{"q":"blue garden chair"}"#, "no CHAIR in the garden", "no <arg:q> in the <arg:q>"),
        (
            r#"{"path":"/data/file.txt"}"#,
            "no such file or directory, open '/data/file.txt'",
            "no such file or directory, open '<arg:path>'",
        ),
        (
            r#"{"sql":"EXECUTE immediate; ALTER TABLE t ADD COLUMN name text"}"#,
            r#"Error executing SQL query: column "name" already exists"#,
            r#"Error executing SQL query: column "<arg:sql>" already exists"#,
        ),
        (r#"{"sql":"select d.name"}"#, "column d.name is unknown", "column <arg:sql> is unknown"),
        (r#"{"path":"/data/x"}"#, "of undefined (reading 'data')", "of undefined (reading 'data')"),
        (r#"{"query":"search"}"#, "crm_search has no query", "crm_search has no query"),
    ] {
        assert_eq!(with_arguments(arguments, text), masked);
    }
}

#[test]
fn echoes_are_found_however_they_were_rewritten() {
    let arguments = r#"{"q":"Crème Brûlée & \"co\" of Lyon, France","n":2,"deep":[{"k":"ab"}]}"#;
    for (text, masked) in [
        (r#"no CRÈME BRÛLÉE & "CO" OF LYON, FRANCE!"#, "no <arg:q>!"),
        (r#"got 'Cr\u00e8me Br\u00fbl...yon, France'"#, "got '<arg:q>'"),
        ("at /Cr%C3%A8me+Br%C3%BBl%C3%A9e", "at /<arg:q>"),
        ("<b>Brûlée &amp; &quot;co&quot;</b>", "<b><arg:q> &amp; &quot;<arg:q>&quot;</b>"),
        ("-32602: 2 is not about ab", "-32602: <n> is not about <arg:deep>"),
        ("crm_search rejects k", "crm_search rejects k"),
    ] {
        assert_eq!(with_arguments(arguments, text), masked);
    }
}

#[test]
fn a_cut_leaves_no_part_of_a_secret() {
    let known = Known { secrets: vec!["correct-horse-battery"], ..Known::default() };
    let text = "it was correct-horse-battery all along";
    for bytes in 0..text.len() {
        for masked in [head(text, bytes, &known), tail(text, bytes, &known)] {
            assert!(masked.len() <= bytes.max('…'.len_utf8()));
            assert!(!["co", "rse", "ery"].iter().any(|part| masked.contains(part)), "{masked}");
        }
    }
}

#[test]
fn a_payload_keeps_its_values_and_loses_its_secrets() {
    let raw = r#"{"id": 9007199254740993, "a":["é\u6f22", "uses hunter22"], "auth":{"u":[1]},"token":null}"#;
    assert_eq!(
        payload(raw.as_bytes(), 1024, &["hunter22"]),
        r#"{"id": 9007199254740993, "a":["é\u6f22", "uses <secret>"], "auth":"<secret>","token":null}"#
    );
}

#[test]
fn a_commands_secrets_are_known() {
    let arguments =
        ["--api-key", "MARK1", "-e", "TOKEN=MARK2", "https://h/?k=MARK3", "--port", "8080"];
    let environment = [("STRIPE_KEY", "MARK4"), ("DB", "pg://u:MARK5@h/d"), ("PWD", "/srv/app")];
    assert_eq!(
        secrets_of_command(
            &arguments.map(String::from),
            environment.map(|(name, value)| (name.into(), value.into()))
        ),
        ["MARK1", "MARK2", "MARK3", "MARK4", "MARK5"]
    );
}

#[test]
fn backslashes_and_every_kind_of_escape_hide_no_echo() {
    let arguments = r#"{"path":"D:\\reports\\tom.doc","who":"O'Müller/x","limit":2}"#;
    for (text, masked) in [
        (r"no D:\reports\tom.doc", "no <arg:path>"),
        (r"no 'D:\\reports\\tom.doc'", "no '<arg:path>'"),
        ("no O&#039;M&#252;ller&#x2F;x", "no <arg:who>"),
        (r"no O'M\xfcller/x or O'M\xc3\xbcller/x", "no <arg:who> or <arg:who>"),
        ("v4.2.0 allows 2.", "v4.2.0 allows <n>."),
    ] {
        assert_eq!(with_arguments(arguments, text), masked);
    }
}

#[test]
fn a_telling_word_counts_anywhere_in_a_name_unless_the_name_is_only_about_the_secret() {
    let secret = "API_KEY_PROD SECRET_KEY_BASE dbPasswordRo x-api-key-v2 GH_PAT_2 mcp-session-id STRIPE_KEY_LIVE";
    let plain = "TOKEN_URL max_tokens SSH_AUTH_SOCK password_file key sort_key session_timeout author pass_rate";
    assert_eq!(secret.split(' ').find(|it| !is_sensitive_name(it)), None);
    assert_eq!(plain.split(' ').find(|it| is_sensitive_name(it)), None);
}

#[test]
fn a_short_password_leaves_a_tool_list_unless_it_could_stand_there_by_chance() {
    let mut list = serde_json::json!([
        "Runs 5000 admin queries as hunter2, by oauth2",
        "to_utf8",
        "a_hunter2"
    ]);
    super::contract(&mut list, &["hunter2", "admin", "5000", "utf8", "oauth2"]);
    assert_eq!(
        list,
        serde_json::json!([
            "Runs 5000 admin queries as <secret>, by oauth2",
            "to_utf8",
            "a_hunter2"
        ])
    );
}
