//! `stand-in MODE [FOLDER]` does on any system what the tests' commonest `sh` scripts do.

use std::fs::{self, File};
use std::io::{self, BufRead, Write};
use std::iter::repeat;
use std::path::Path;
use std::process::{Command, exit, id};

const METHODS: [&str; 3] = ["\"tools/call\"", "\"tools/list\"", "\"initialize\""];
const DRILLED: [&str; 3] = [
    r#"{"content":[{"type":"text","text":"done"}]}"#,
    r#"{"tools":[{"name":"read","inputSchema":{}},{"name":"pay","inputSchema":{}},{"name":"wipe","inputSchema":{}}]}"#,
    r#"{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"version":"1"}}"#,
];

fn main() -> io::Result<()> {
    let words: Vec<_> = std::env::args().collect();
    let (folder, mut stdout) = (Path::new(words.get(2).map_or(".", |it| it)), io::stdout().lock());
    match &*words[1] {
        "answer" => io::stdin().lock().lines().try_for_each(|line| {
            let line = line?;
            let id = line.split(',').next().unwrap_or_default();
            writeln!(stdout, r#"{id},"jsonrpc":"2.0","result":{{}}}}"#)
        }),
        "converse" => {
            io::copy(&mut io::stdin(), &mut File::create(folder.join("requests"))?)?;
            stdout.write_all(&fs::read(folder.join("replies"))?).and_then(|()| stdout.flush())
        }
        "recite" => {
            let replies = fs::read_to_string(folder.join("replies"))?;
            let mut turns = io::stdin().lock().lines().zip(replies.lines().chain(repeat("")));
            turns.try_for_each(|(_, reply)| writeln!(stdout, "{reply}"))
        }
        "probed" => serve(folder, |kind, line| {
            let call = if line.contains(r#""query":"deals""#) { "good" } else { "bad" };
            let answer =
                fs::read_to_string(folder.join([call, "list", "hello"][kind])).unwrap_or_default();
            if answer.is_empty() {
                exit(3)
            } else {
                answer.replace("NOW", &format!("{}1798000000", id()))
            }
        }),
        "drilled" => {
            note(&folder.join("starts"), "")?;
            serve(folder, |kind, _| format!(r#""result":{}"#, DRILLED[kind]))
        }
        "arguments" => {
            writeln!(stdout, "{:?}", &words[3..])?;
            exit(words[2].parse().unwrap_or(1))
        }
        "parent" => Command::new(&words[0]).args(["child", &words[2]]).status().map(drop),
        // It holds a lock for as long as it lives.
        "child" => {
            let file = File::create(folder.join("child.lock"))?;
            file.lock()?;
            writeln!(stdout, "ready")?;
            std::thread::sleep(std::time::Duration::from_secs(120));
            Ok(())
        }
        other => panic!("{other}"),
    }
}

fn note(path: &Path, line: &str) -> io::Result<()> {
    writeln!(File::options().create(true).append(true).open(path)?, "{line}")
}

/// `answer` gets the request's place in `METHODS`, and its line. Calls are noted in the file `calls`.
fn serve(folder: &Path, answer: impl Fn(usize, &str) -> String) -> io::Result<()> {
    for line in io::stdin().lock().lines() {
        let line = line?;
        let Some(kind) = METHODS.iter().position(|it| line.contains(it)) else { continue };
        if kind == 0 {
            note(&folder.join("calls"), &line)?;
        }
        let id = line.split(',').next().unwrap_or_default();
        writeln!(io::stdout(), r#"{id},"jsonrpc":"2.0",{}}}"#, answer(kind, &line))?;
    }
    Ok(())
}
