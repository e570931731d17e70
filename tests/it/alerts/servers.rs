//! An HTTP and an SMTP server on loopback, which keep what they are sent.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::Value;

#[derive(Default)]
struct Log {
    answers: VecDeque<String>,
    /// The head and the body of each request or mail.
    received: Vec<(String, String)>,
}

pub struct Server {
    pub port: u16,
    log: Arc<Mutex<Log>>,
}

impl Server {
    fn start(serve: fn(BufReader<TcpStream>, &Mutex<Log>)) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            port: listener.local_addr().unwrap().port(),
            log: Arc::default(),
        };
        let log = server.log.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming() {
                serve(BufReader::new(stream.unwrap()), &log);
            }
        });
        server
    }

    /// Every answer's body repeats the request's head, as some error pages do.
    pub fn http() -> Self {
        Self::start(|mut stream, log| {
            let head = read_until(&mut stream, "\r\n");
            let length = head
                .lines()
                .find_map(|l| l.strip_prefix("content-length: "));
            let mut body = vec![0; length.map_or(0, |n| n.parse().unwrap())];
            stream.read_exact(&mut body).unwrap();
            let mut log = log.lock().unwrap();
            let status = log.answers.pop_front().unwrap_or("200 OK".into());
            let answer = format!("HTTP/1.1 {status}\r\nConnection: close\r\n\r\n{head}");
            log.received.push((head, String::from_utf8(body).unwrap()));
            stream.get_mut().write_all(answer.as_bytes()).unwrap();
        })
    }

    /// It offers no TLS. A mail's head is the commands that came before it.
    pub fn smtp() -> Self {
        Self::start(|mut stream, log| {
            let mut out = stream.get_ref().try_clone().unwrap();
            let mut say = move |line: &str| _ = write!(out, "{line}\r\n");
            say("220 test");
            let (mut commands, mut line) = (String::new(), String::new());
            while stream.read_line(&mut line).is_ok_and(|length| length > 0) {
                commands += &line;
                if std::mem::take(&mut line) != "DATA\r\n" {
                    say("250 ok");
                    continue;
                }
                say("354 go on");
                let mail = read_until(&mut stream, ".\r\n");
                let mut log = log.lock().unwrap();
                log.received.push((commands.clone(), mail));
                say(&log.answers.pop_front().unwrap_or("250 queued".into()));
            }
        })
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/hook/SECRET", self.port)
    }

    /// Sets the next answers. After them it accepts everything again.
    pub fn answer(&self, answers: &[&str]) {
        self.log.lock().unwrap().answers = answers.iter().map(|&a| a.into()).collect();
    }

    /// What has come since the last call.
    pub fn take(&self) -> Vec<(String, String)> {
        std::mem::take(&mut self.log.lock().unwrap().received)
    }

    pub fn take_json(&self) -> Vec<Value> {
        let bodies = self.take().into_iter().map(|(_, body)| body);
        bodies
            .map(|body| serde_json::from_str(&body).unwrap())
            .collect()
    }

    pub fn take_titles(&self) -> Vec<String> {
        let title = |body: &Value| body["title"].as_str().unwrap().to_owned();
        self.take_json().iter().map(title).collect()
    }
}

fn read_until(stream: &mut impl BufRead, last_line: &str) -> String {
    let mut text = String::new();
    loop {
        let mut line = String::new();
        if stream.read_line(&mut line).unwrap() == 0 || line == last_line {
            return text;
        }
        text += &line;
    }
}
