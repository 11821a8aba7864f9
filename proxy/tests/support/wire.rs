//! HTTP/1.1 by hand, so that a test decides each byte and when it is sent.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

#[cfg(unix)]
use nix::sys::signal::Signal;

use super::{Logs, Ran, Running, TIMEOUT, call, mcpblame, ok, wait_until};

pub(crate) const STREAM_HEAD: &str =
    "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n";

fn with_body(start: &str, headers: &[&str], body: &[u8]) -> Vec<u8> {
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    [format!("{start}\r\n{headers}Content-Length: {}\r\n\r\n", body.len()).as_bytes(), body]
        .concat()
}

pub(crate) fn request(line: &str, headers: &[&str], body: impl AsRef<[u8]>) -> Vec<u8> {
    let has_host = headers.iter().any(|header| header.to_lowercase().starts_with("host:"));
    let host = if has_host { "" } else { "\r\nHost: localhost:1" };
    with_body(&format!("{line} HTTP/1.1{host}"), headers, body.as_ref())
}

pub(crate) fn post(headers: &[&str], body: impl AsRef<[u8]>) -> Vec<u8> {
    request("POST /mcp", headers, body)
}

pub(crate) fn response(status: &str, headers: &[&str], body: impl AsRef<[u8]>) -> Vec<u8> {
    with_body(&format!("HTTP/1.1 {status}"), headers, body.as_ref())
}

pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

pub(crate) struct Wire(pub(crate) BufReader<TcpStream>);

impl Wire {
    fn new(socket: TcpStream) -> Self {
        socket.set_nonblocking(false).unwrap();
        socket.set_read_timeout(Some(TIMEOUT)).unwrap();
        socket.set_nodelay(true).unwrap();
        Self(BufReader::new(socket))
    }

    pub(crate) fn connect(address: &str) -> Self {
        Self::new(TcpStream::connect(address).unwrap())
    }

    pub(crate) fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
        self
    }

    pub(crate) fn send_chunk(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let bytes = bytes.as_ref();
        self.send([format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat())
    }

    pub(crate) fn head(&mut self) -> String {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(self.0.read_line(&mut head).unwrap(), 0, "closed after {head:?}");
        }
        head
    }

    fn exactly(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        self.0.read_exact(&mut bytes).unwrap();
        bytes
    }

    /// A head, and a body as long as it says.
    pub(crate) fn message(&mut self) -> Vec<u8> {
        let head = self.head();
        let length = head
            .to_lowercase()
            .lines()
            .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        [head.into_bytes(), self.exactly(length.unwrap_or(0))].concat()
    }

    /// Empty at the end of the body.
    pub(crate) fn chunk(&mut self) -> Vec<u8> {
        let mut size = String::new();
        self.0.read_line(&mut size).unwrap();
        let digits = size.split([';', '\r']).next().unwrap();
        let chunk = self.exactly(usize::from_str_radix(digits, 16).unwrap());
        self.exactly(2);
        chunk
    }

    /// Reads chunks until the text is there.
    #[track_caller]
    pub(crate) fn expect_streamed(&mut self, expected: &str) {
        let mut bytes = Vec::new();
        while bytes.len() < expected.len() {
            let chunk = self.chunk();
            assert!(!chunk.is_empty(), "the body ended after {:?}", text(&bytes));
            bytes.extend(chunk);
        }
        assert_eq!(text(&bytes), expected);
    }

    pub(crate) fn expect_close(&mut self) {
        assert!(self.0.fill_buf().map_or_else(
            |error| error.kind() == std::io::ErrorKind::ConnectionReset,
            <[u8]>::is_empty
        ));
    }
}

pub(crate) struct Listener(TcpListener);

impl Listener {
    pub(crate) fn on(address: &str) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    pub(crate) fn new() -> Self {
        Self::on("127.0.0.1:0")
    }

    pub(crate) fn address(&self) -> String {
        self.0.local_addr().unwrap().to_string()
    }

    pub(crate) fn try_accept(&self) -> Option<Wire> {
        self.0.accept().ok().map(|(socket, _)| Wire::new(socket))
    }

    /// Hands over each connection that sends something, until the test's process ends.
    pub(crate) fn serve(self, mut each: impl FnMut(Wire) + Send + 'static) -> String {
        let origin = format!("http://{}", self.address());
        self.0.set_nonblocking(false).unwrap();
        std::thread::spawn(move || {
            for mut wire in self.0.incoming().flatten().map(Wire::new) {
                if wire.0.fill_buf().is_ok_and(|bytes| !bytes.is_empty()) {
                    each(wire);
                }
            }
        });
        origin
    }

    pub(crate) fn accept(&self) -> Wire {
        let mut wire = None;
        wait_until("the proxy connects", || {
            wire = self.try_accept();
            wire.is_some()
        });
        wire.unwrap()
    }
}

pub(crate) struct Proxy {
    pub(crate) process: Running,
    pub(crate) logs: Logs,
    pub(crate) address: String,
}

impl Proxy {
    pub(crate) fn command(logs: &Logs, upstream: &str, flags: &[&str]) -> Command {
        let mut command = mcpblame();
        command
            .args(["http", "--listen", "0", "--upstream", upstream, "--log-dir"])
            .arg(&logs.path)
            .args(flags);
        command
    }

    pub(crate) fn spawn(logs: Logs, command: &mut Command) -> Self {
        // Windows has no SIGTERM, so there `stop` uses the admin port.
        command.envs(cfg!(windows).then_some(("MCPBLAME_ADMIN", "0")));
        let process = Running::start(command);
        let address = listening(&process, 1).remove(0);
        Self { process, logs, address }
    }

    pub(crate) fn to(upstream: &str, flags: &[&str], variables: &[(&str, &str)]) -> Self {
        let logs = Logs::new();
        let mut command = Self::command(&logs, upstream, flags);
        Self::spawn(logs, command.envs(variables.iter().copied()))
    }

    pub(crate) fn with_upstream(flags: &[&str]) -> (Self, Listener) {
        let upstream = Listener::new();
        (Self::to(&format!("http://{}/mcp", upstream.address()), flags, &[]), upstream)
    }

    pub(crate) fn send(&self, request: impl AsRef<[u8]>) -> Wire {
        let mut client = Wire::connect(&self.address);
        client.send(request);
        client
    }

    /// What the server got, and what the client got.
    pub(crate) fn pass(
        &self,
        upstream: &Listener,
        request: &[u8],
        response: &[u8],
    ) -> (Vec<u8>, Vec<u8>) {
        let (mut client, mut server) = (self.send(request), upstream.accept());
        let arrived = server.message();
        // Both at once, because a large response fills the sockets.
        let returned = std::thread::scope(|scope| {
            scope.spawn(|| server.send(response).0.get_ref().shutdown(std::net::Shutdown::Write));
            client.message()
        });
        server.expect_close();
        (arrived, returned)
    }

    #[track_caller]
    pub(crate) fn pass_unchanged(&self, upstream: &Listener, request: &[u8], response: &[u8]) {
        let (arrived, returned) = self.pass(upstream, request, response);
        assert!(arrived == request, "the server got {}", text(&arrived));
        assert!(returned == response, "the client got {}", text(&returned));
    }

    #[track_caller]
    pub(crate) fn pass_call(&self, upstream: &Listener, headers: &[&str], id: usize) {
        self.pass_unchanged(upstream, &post(headers, call(id)), &response("200 OK", &[], ok(id)));
    }

    /// The client's end and the server's, once the server has the request.
    pub(crate) fn forward(&self, upstream: &Listener, request: impl AsRef<[u8]>) -> (Wire, Wire) {
        let (client, mut server) = (self.send(request), upstream.accept());
        server.message();
        (client, server)
    }

    /// The same, once the response's head has passed.
    pub(crate) fn open_stream(&self, upstream: &Listener, request: &[u8]) -> (Wire, Wire) {
        let (mut client, mut server) = self.forward(upstream, request);
        server.send(STREAM_HEAD);
        client.head();
        (client, server)
    }

    pub(crate) fn stop(&mut self) -> Ran {
        #[cfg(unix)]
        self.process.signal(Signal::SIGTERM);
        #[cfg(windows)]
        super::run(mcpblame().args(["drain", &admin_address(&self.process)]), "");
        let ran = self.process.wait();
        assert_eq!(ran.code(), 0, "{}", ran.stderr);
        ran
    }
}

/// The addresses that a proxy says it listens on.
pub(crate) fn listening(process: &Running, count: usize) -> Vec<String> {
    let addresses = || {
        let address =
            |line: &str| Some(line.split_once("url=http://")?.1.split_once('/')?.0.to_owned());
        assert!(!process.stderr().contains("error: "), "{}", process.stderr());
        process.stderr().lines().filter_map(address).collect::<Vec<_>>()
    };
    wait_until("the proxy listens", || addresses().len() >= count);
    addresses()
}

pub(crate) fn admin_address(process: &Running) -> String {
    wait_until("the admin port listens", || process.stderr().contains("admin=http://"));
    process.stderr().split_once("admin=http://").unwrap().1.split('/').next().unwrap().into()
}

pub(crate) const ADMIN: [&str; 2] = ["--admin", "0"];

pub(crate) fn get(process: &Running, path: &str, headers: &[&str]) -> String {
    let request = request(&format!("GET {path}"), headers, "");
    text(&Wire::connect(&admin_address(process)).send(request).message())
}

/// The sum of the samples whose line has all of these parts.
pub(crate) fn metric(process: &Running, parts: &[&str]) -> f64 {
    let page = get(process, "/metrics", &[]);
    let lines = page.lines().filter(|line| line.starts_with("mcpblame_"));
    let wanted = lines.filter(|line| parts.iter().all(|part| line.contains(part)));
    wanted.map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap()).sum()
}
