//! The real command, as a child process.
#![allow(dead_code, reason = "each test program uses a part of it")]

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};

use serde_json::Value as Json;

use crate::support::PATIENCE;

pub fn livelite(command: &str, db: &Path) -> Command {
    let mut livelite = Command::new(env!("CARGO_BIN_EXE_livelite"));
    livelite.arg(command).arg(db).env_remove("LIVELITE_TOKEN");
    livelite
}

/// The exit status, and all that was printed.
pub fn finish(command: &mut Command) -> (i32, String) {
    let output =
        command.output().unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
    (output.status.code().unwrap(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into())
}

pub fn lines(source: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, lines) = channel();
    std::thread::spawn(move || {
        BufReader::new(source).lines().map_while(Result::ok).for_each(|line| _ = sender.send(line))
    });
    lines
}

/// It is killed when it is dropped.
pub struct Process {
    pub child: Child,
    pub output: Receiver<String>,
    pub log: Receiver<String>,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child =
            child.unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
        Self { output: lines(child.stdout.take().unwrap()), log: lines(child.stderr.take().unwrap()), child }
    }

    pub fn line(&self) -> String {
        self.output
            .recv_timeout(PATIENCE)
            .unwrap_or_else(|_| panic!("no output; {:?}", self.log.try_iter().collect::<Vec<_>>()))
    }

    pub fn json(&self) -> Json {
        serde_json::from_str(&self.line()).unwrap()
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.child.stdin.as_mut().unwrap().write_all(&[bytes.as_ref(), b"\n"].concat()).unwrap();
    }

    /// The `HOST:PORT` that it says it listens on.
    pub fn address(&self, scheme: &str) -> String {
        let mut log =
            std::iter::from_fn(|| self.log.recv_timeout(PATIENCE).ok()).inspect(|line| println!("{line}"));
        log.find_map(|line| line.strip_prefix(&format!("listening on {scheme}://")).map(Into::into))
            .expect("a server")
    }

    /// Returns whether it has ended by itself. Windows has no signal to ask with, so there it is killed.
    pub fn terminate(&mut self) -> bool {
        if cfg!(unix) {
            finish(Command::new("kill").arg(self.child.id().to_string()));
        } else {
            self.child.kill().unwrap();
        }
        self.child.wait().unwrap().success()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// It is asked to end when it is dropped, so that it can end its own children.
pub struct Script(pub Process);

impl Drop for Script {
    fn drop(&mut self) {
        self.0.terminate();
    }
}

/// The server lets anyone in, unless the flags give it a token, `[jwt]` or `[grants]`.
pub fn serve_at(db: &Path, address: &str, flags: &[&str]) -> (Process, String) {
    let open = (!flags.contains(&"--allow-unauthenticated")).then_some("--allow-unauthenticated");
    let server = Process::start(
        livelite("serve", db).args(["--listen", address]).args(flags).args(open).env("LIVELITE_LOG", "trace"),
    );
    let address = server.address("http");
    (server, address)
}

pub fn serve(db: &Path, flags: &[&str]) -> (Process, String) {
    serve_at(db, "127.0.0.1:0", flags)
}

/// Sends `GET /path`, with headers after it on further lines, and returns the socket.
pub fn request(address: &str, head: &str, body: &str) -> std::net::TcpStream {
    let (line, headers) = head
        .split_once('\n')
        .map_or((head, String::new()), |(line, rest)| (line, rest.replace('\n', "\r\n") + "\r\n"));
    let host = if headers.contains("Host:") { String::new() } else { format!("Host: {address}\r\n") };
    let mut socket = std::net::TcpStream::connect(address).unwrap();
    write!(socket, "{line} HTTP/1.0\r\n{host}{headers}Content-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    socket
}

/// The status, and the whole response.
pub fn http(address: &str, head: &str, body: &str) -> (u16, String) {
    let response = std::io::read_to_string(request(address, head, body)).unwrap();
    (response[9..12].parse().unwrap(), response)
}

pub fn body(response: &(u16, String)) -> Json {
    serde_json::from_str(response.1.split_once("\r\n\r\n").unwrap().1).unwrap()
}

/// Waits until a remote subscription has these rows.
pub async fn until(live: &mut livelite::remote::Subscription, replica: &mut livelite::Replica, rows: &str) {
    while replica.rows().columns().is_empty() || crate::support::text(replica.rows()) != rows {
        let update = tokio::time::timeout(PATIENCE, live.recv())
            .await
            .unwrap_or_else(|_| panic!("{replica:?} never became {rows}"));
        replica.apply(&update.unwrap().unwrap()).unwrap();
    }
}
