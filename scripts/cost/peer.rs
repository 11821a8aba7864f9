//! The client and the server of the cost benchmark. They do as little as they can, so that the
//! relay between them shows.
//!
//! - `stdio BYTES` is a server whose results have about that size;
//! - `http` is one that prints its port, and takes the size from the path: `/json/N` or `/sse/N`;
//! - `request` prints a call;
//! - `call COUNT LISTS CMD…` is a stdio client. It prints the relay's pid and waits for a line, makes
//!   its calls, prints what it measured, and waits for another;
//! - `start COUNT CMD…` prints the median time to the first reply, and to the exit.

use std::io::{self, BufRead, BufReader, IoSlice, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

const OPENING: &str = r#""method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}"#;
const OPENED: &str = r#"{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"crm","version":"4.2.0"}}"#;
const TOOLS: &str = r#"{"tools":[{"name":"search","description":"Finds notes","inputSchema":{"type":"object","properties":{"query":{"type":"string","minLength":1},"limit":{"type":"integer","minimum":1,"maximum":100},"order":{"enum":["new","old"]},"fields":{"type":"array","items":{"type":"string"}}},"required":["query"],"additionalProperties":false}}]}"#;
/// As tools really answer: with line feeds, quotes and letters beyond ASCII.
const LINE: &str = r#"Zoë asked for the \"Q3 renewal\" figures, and wants a call on Monday.\n"#;

static CALLS: AtomicU64 = AtomicU64::new(0);

fn text(bytes: usize) -> String {
    LINE.repeat(bytes / LINE.len())
}

fn call() -> String {
    let arguments = r#""limit":20,"order":"new","fields":["title","owner"]"#;
    format!(
        r#""method":"tools/call","params":{{"name":"search","arguments":{{"query":"{}",{arguments}}}}}"#,
        text(900)
    )
}

fn result(bytes: usize) -> String {
    format!(r#"{{"content":[{{"type":"text","text":"{}"}}]}}"#, text(bytes))
}

/// The start of the reply, and its result. `None` for a notification.
fn answer<'a>(request: &str, result: &'a str) -> Option<(String, &'a str)> {
    let (id, rest) = request.split_once(r#""id":"#)?.1.split_once(',')?;
    let result = match rest.split('"').nth(3)? {
        "initialize" => OPENED,
        "tools/list" => TOOLS,
        _ => result,
    };
    Some((format!(r#"{{"jsonrpc":"2.0","id":{id},"result":"#), result))
}

fn write_parts(out: &mut impl Write, parts: &[&str]) -> io::Result<()> {
    let mut slices: Vec<_> = parts.iter().map(|it| IoSlice::new(it.as_bytes())).collect();
    let mut rest = &mut slices[..];
    while !rest.is_empty() {
        let written = out.write_vectored(rest)?;
        IoSlice::advance_slices(&mut rest, written);
    }
    Ok(())
}

fn serve_stdio(bytes: usize) -> io::Result<()> {
    use std::os::fd::AsFd;
    let (result, mut out) =
        (result(bytes), std::fs::File::from(io::stdout().as_fd().try_clone_to_owned()?));
    for line in io::stdin().lock().lines() {
        if let Some((start, result)) = answer(&line?, &result) {
            write_parts(&mut out, &[&start, result, "}\n"])?;
        }
    }
    Ok(())
}

fn serve_connection(socket: TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let (mut reader, mut line, mut sized) = (BufReader::new(&socket), String::new(), None);
    loop {
        line.clear();
        reader.read_line(&mut line)?;
        let Some(path) = line.split(' ').nth(1).map(str::to_owned) else { return Ok(()) };
        let mut length = 0;
        while line.len() > 2 {
            line.clear();
            reader.read_line(&mut line)?;
            line.make_ascii_lowercase();
            length = line.strip_prefix("content-length:").map_or(length, number);
        }
        let mut body = vec![0; length];
        reader.read_exact(&mut body)?;
        let result = sized.get_or_insert_with(|| result(path.rsplit('/').next().map_or(0, number)));
        let head = "HTTP/1.1 200 OK\r\nDate: Mon, 02 Mar 2026 12:00:00 GMT\r\nConnection: keep-alive\r\nmcp-session-id: 5f0c1c9e-bench\r\n";
        let Some((start, result)) = answer(&String::from_utf8_lossy(&body), result) else {
            let count = format!("{:20}", CALLS.swap(0, Ordering::Relaxed));
            write_parts(&mut &socket, &[head, "Content-Length: 20\r\n\r\n", &count])?;
            continue;
        };
        CALLS.fetch_add(1, Ordering::Relaxed);
        let size = start.len() + result.len() + 1;
        let (framing, end) = if path.starts_with("/sse") {
            let event = "event: message\ndata: ";
            let fields = "Content-Type: text/event-stream\r\nTransfer-Encoding: chunked";
            (
                format!("{fields}\r\n\r\n{:x}\r\n{event}", event.len() + size + 2),
                "}\n\n\r\n0\r\n\r\n",
            )
        } else {
            (format!("Content-Type: application/json\r\nContent-Length: {size}\r\n\r\n"), "}")
        };
        write_parts(&mut &socket, &[head, &framing, &start, result, end])?;
    }
}

fn serve_http() -> io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    println!("{}", listener.local_addr()?.port());
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            std::thread::spawn(|| serve_connection(socket));
        }
    });
    io::copy(&mut io::stdin(), &mut io::sink()).map(drop)
}

struct Client {
    child: Child,
    input: ChildStdin,
    output: ChildStdout,
    buffer: Vec<u8>,
    last_id: u64,
}

impl Client {
    fn open(command: &[String]) -> io::Result<Self> {
        let mut child = Command::new(&command[0])
            .args(&command[1..])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        let mut client = Self { child, input, output, buffer: vec![0; 256 << 10], last_id: 0 };
        client.ask(OPENING)?;
        Ok(client)
    }

    /// Returns the size of the reply.
    fn ask(&mut self, request: &str) -> io::Result<usize> {
        self.last_id += 1;
        let line = format!("{{\"jsonrpc\":\"2.0\",\"id\":{},{request}}}\n", self.last_id);
        self.input.write_all(line.as_bytes())?;
        let mut size = 0;
        loop {
            let length = self.output.read(&mut self.buffer)?;
            size += length;
            if *self.buffer[..length].last().ok_or(io::ErrorKind::UnexpectedEof)? == b'\n' {
                return Ok(size);
            }
        }
    }

    fn close(mut self) -> io::Result<()> {
        drop(self.input);
        self.child.wait().map(drop)
    }
}

fn quantile(times: &mut [f64], share: f64) -> f64 {
    times.sort_by(f64::total_cmp);
    times[(times.len() as f64 * share) as usize]
}

fn make_calls(count: usize, lists: bool, command: &[String]) -> io::Result<()> {
    let (mut client, call) = (Client::open(command)?, call());
    if lists {
        client.ask(r#""method":"tools/list""#)?;
    }
    client.ask(&call)?;
    println!("{}", client.child.id());
    io::stdin().read_line(&mut String::new())?;
    let (mut times, mut bytes) = (Vec::with_capacity(count), 0);
    for _ in 0..count {
        let start = Instant::now();
        bytes += client.ask(&call)?;
        times.push(start.elapsed().as_secs_f64());
    }
    let seconds: f64 = times.iter().sum();
    println!("{} {} {seconds} {bytes}", quantile(&mut times, 0.5), quantile(&mut times, 0.99));
    io::stdin().read_line(&mut String::new())?;
    client.close()
}

fn time_starts(count: usize, command: &[String]) -> io::Result<()> {
    let (mut replies, mut exits) = (Vec::new(), Vec::new());
    for _ in 0..count {
        let start = Instant::now();
        let client = Client::open(command)?;
        replies.push(start.elapsed().as_secs_f64());
        client.close()?;
        exits.push(start.elapsed().as_secs_f64());
    }
    println!("{} {}", quantile(&mut replies, 0.5), quantile(&mut exits, 0.5));
    Ok(())
}

fn number(text: &str) -> usize {
    text.trim().parse().unwrap_or(0)
}

fn main() -> io::Result<()> {
    let words: Vec<_> = std::env::args().skip(1).collect();
    match words.first().map(String::as_str) {
        Some("stdio") => serve_stdio(number(&words[1])),
        Some("http") => serve_http(),
        Some("request") => writeln!(io::stdout(), "{OPENING}\n{}", call()),
        Some("call") => make_calls(number(&words[1]), words[2] == "True", &words[3..]),
        Some("start") => time_starts(number(&words[1]), &words[2..]),
        _ => Err(io::Error::other("the roles are stdio, http, request, call and start")),
    }
}
