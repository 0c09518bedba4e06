//! A client of one member, through its JSON gateway and its v2 API.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use serde_json::{Value, json};

use crate::{Cluster, Host};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    pub cluster: u64,
    pub member: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Member {
    pub id: u64,
    /// Empty until the member has started.
    pub name: String,
    pub peer_urls: Vec<String>,
    pub learner: bool,
}

#[derive(Clone)]
pub struct Client {
    pub(super) host: Host,
    pub(super) tls: Option<Arc<ClientConfig>>,
    pub(super) timeout: Duration,
    /// Root's, once etcd has asked for a user.
    pub(super) token: Arc<Mutex<Option<String>>>,
}

impl Client {
    pub fn with_timeout(self, timeout: Duration) -> Client {
        Client { timeout, ..self }
    }

    /// Writes a key, and gives the new revision.
    pub fn put(&self, key: &str, value: &str) -> io::Result<u64> {
        let reply = self.v3("kv/put", &json!({"key": STANDARD.encode(key), "value": STANDARD.encode(value)}))?;
        Ok(number(&reply["header"]["revision"]))
    }

    /// A linearizable read, so it also shows that there is a quorum.
    pub fn get(&self, key: &str) -> io::Result<Option<String>> {
        let reply = self.v3("kv/range", &json!({"key": STANDARD.encode(key)}))?;
        Ok(list(&reply["kvs"]).first().map(|pair| decode(&pair["value"])))
    }

    pub fn keys(&self, prefix: &str) -> io::Result<BTreeSet<String>> {
        let end = STANDARD.encode([prefix.as_bytes(), &[0xff]].concat());
        let start = STANDARD.encode(if prefix.is_empty() { "\0" } else { prefix });
        let reply = self.v3("kv/range", &json!({"key": start, "range_end": end, "keys_only": true}))?;
        Ok(list(&reply["kvs"]).iter().map(|pair| decode(&pair["key"])).collect())
    }

    pub fn identity(&self) -> io::Result<Identity> {
        let header = &self.v3("maintenance/status", &json!({}))?["header"];
        Ok(Identity { cluster: number(&header["cluster_id"]), member: number(&header["member_id"]) })
    }

    pub fn is_leader(&self) -> io::Result<bool> {
        let status = self.v3("maintenance/status", &json!({}))?;
        Ok(status["leader"] == status["header"]["member_id"])
    }

    /// The members, in order of ID.
    pub fn members(&self) -> io::Result<Vec<Member>> {
        let reply = self.v3("cluster/member/list", &json!({}))?;
        let member = |entry: &Value| Member {
            id: number(&entry["ID"]),
            name: entry["name"].as_str().unwrap_or_default().to_owned(),
            peer_urls: list(&entry["peerURLs"]).iter().filter_map(Value::as_str).map(str::to_owned).collect(),
            learner: entry["isLearner"] == true,
        };
        Ok(list(&reply["members"]).iter().map(member).collect::<BTreeSet<_>>().into_iter().collect())
    }

    /// Adds an entry, and gives its ID. etcd refuses this for five seconds after any member connects.
    pub fn add_member(&self, peer_url: &str, learner: bool) -> io::Result<u64> {
        let mut request = json!({"peerURLs": [peer_url]});
        if learner {
            request["isLearner"] = true.into();
        }
        Ok(number(&self.v3("cluster/member/add", &request)?["member"]["ID"]))
    }

    pub fn remove_member(&self, id: u64) -> io::Result<()> {
        self.v3("cluster/member/remove", &json!({"ID": id.to_string()})).map(drop)
    }

    pub fn put_v2(&self, key: &str, value: &str) -> io::Result<()> {
        let value: String = value.bytes().map(|byte| format!("%{byte:02X}")).collect();
        self.request("PUT", &format!("/v2/keys/{key}"), &format!("value={value}")).map(drop)
    }

    pub fn get_v2(&self, key: &str) -> io::Result<String> {
        let reply = self.request("GET", &format!("/v2/keys/{key}?quorum=true"), "")?;
        Ok(reply["node"]["value"].as_str().unwrap_or_default().to_owned())
    }

    /// Calls a method of the JSON gateway, such as `kv/put`. Logs in as root if etcd asks for a user.
    pub fn v3(&self, method: &str, request: &Value) -> io::Result<Value> {
        // Under TLS, the gateway passes a request without a token on as the user in the member's own certificate.
        const WANTS_LOGIN: [&str; 5] = [
            "user name is empty",
            "user name not found",
            "permission denied",
            "invalid auth token",
            "revision of auth store is old",
        ];
        let error = match self.call(method, request) {
            Ok(reply) => return Ok(reply),
            Err(error) => error,
        };
        // A member waits for the log entry that a token names, which after a rebuild may never come.
        *self.token.lock().unwrap() = None;
        if !WANTS_LOGIN.iter().any(|words| error.to_string().contains(words)) {
            return Err(error);
        }
        let login = self.call("auth/authenticate", &json!({"name": "root", "password": Cluster::PASSWORD}))?;
        *self.token.lock().unwrap() = login["token"].as_str().map(str::to_owned);
        self.call(method, request)
    }

    fn call(&self, method: &str, request: &Value) -> io::Result<Value> {
        let call = |prefix: &str| self.request("POST", &format!("/{prefix}/{method}"), &request.to_string());
        // 3.2 has only the first, and 3.4 only the second. An upgrade may have changed which is right.
        let old = matches!(self.host.image.etcd, Some("3.1" | "3.2" | "3.3"));
        let (likely, other) = if old { ("v3alpha", "v3") } else { ("v3", "v3alpha") };
        match call(likely) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => call(other),
            reply => reply,
        }
    }

    /// Any HTTP request that is answered in JSON. Status 404 is an error of the kind `NotFound`.
    pub fn request(&self, method: &str, path: &str, body: &str) -> io::Result<Value> {
        let address = self.host.address();
        let kind = if method == "PUT" { "application/x-www-form-urlencoded" } else { "application/json" };
        // HTTP/1.0 keeps the reply in one piece, ended by the connection.
        let head = format!("{method} {path} HTTP/1.0\r\nHost: {address}\r\nContent-Type: {kind}\r\n");
        let token = self.token.lock().unwrap().clone().filter(|_| path.starts_with("/v3"));
        let login = token.map(|token| format!("Authorization: {token}\r\n")).unwrap_or_default();
        let request = format!("{head}{login}Content-Length: {}\r\n\r\n{body}", body.len());

        let socket = self.host.connect(2379, self.timeout)?;
        socket.set_read_timeout(Some(self.timeout))?;
        socket.set_nodelay(true)?;
        let reply = match &self.tls {
            None => exchange(socket, &request)?,
            Some(config) => {
                let session = ClientConnection::new(Arc::clone(config), ServerName::from(address));
                exchange(StreamOwned::new(session.map_err(io::Error::other)?, socket), &request)?
            }
        };
        let failure = |kind| io::Error::new(kind, format!("{} answered {path} with {reply:?}", self.host.name));
        match (reply.split(' ').nth(1), reply.split_once("\r\n\r\n")) {
            (Some("200" | "201"), Some((_, body))) => Ok(serde_json::from_str(body)?),
            (Some("404"), _) => Err(failure(io::ErrorKind::NotFound)),
            _ => Err(failure(io::ErrorKind::Other)),
        }
    }
}

fn exchange(mut stream: impl Read + Write, request: &str) -> io::Result<String> {
    stream.write_all(request.as_bytes())?;
    let mut reply = Vec::new();
    match stream.read_to_end(&mut reply) {
        Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => Err(error),
        _ => Ok(String::from_utf8_lossy(&reply).into_owned()),
    }
}

/// The gateway writes 64-bit numbers as strings, and leaves out zeros and empty lists.
fn number(value: &Value) -> u64 {
    value.as_u64().or_else(|| value.as_str()?.parse().ok()).unwrap_or(0)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn decode(value: &Value) -> String {
    let bytes = STANDARD.decode(value.as_str().unwrap_or_default()).expect("the gateway writes base64");
    String::from_utf8_lossy(&bytes).into_owned()
}
