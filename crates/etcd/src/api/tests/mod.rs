//! Tests the client against mock servers. `lab` has the tests against real etcd.

mod lab;
pub mod server;

use std::fmt::Write;

use parking_lot::Mutex;
use quorate_planner::v2_export::V2Export;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tracing::field::Field;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::discovery::Entry;
use super::*;
use server::local;

/// An HTTP server that gives each request the body that `answer` has for its first line.
async fn pretend(answer: fn(&str) -> &'static str) -> Url {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let mut request = [0; 4096];
            let length = stream.read(&mut request).await.unwrap();
            let body = answer(String::from_utf8_lossy(&request[..length]).lines().next().unwrap_or_default());
            let head = format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
            let _ = stream.write_all((head + body).as_bytes()).await;
        }
    });
    url
}

#[tokio::test]
async fn etcd_3_0_is_asked_through_v2_until_the_cluster_is_3_0() {
    let mixed = pretend(|request| match request {
        "GET /version HTTP/1.1" => r#"{"etcdserver":"3.0.17","etcdcluster":"2.3.0"}"#,
        "GET /v2/members HTTP/1.1" => r#"{"members":[{"id":"1a","name":"old"}]}"#,
        _ => "{}",
    });
    let upgraded = pretend(|_| r#"{"etcdserver":"3.0.17","etcdcluster":"3.0.0"}"#);
    let client = |url| Client::new(local(), url, Version::new(3, 0, 17), Access::default());
    let mixed = client(mixed.await);
    assert_eq!(mixed.members().await.unwrap()[0].name, "old");
    assert_eq!((mixed.read_with_quorum().await, mixed.alarms().await), (Ok(()), Ok(Vec::new())));
    assert_eq!(client(upgraded.await).serves_v3().await, Ok(true));
}

#[tokio::test]
async fn each_request_is_traced_without_its_secrets() {
    struct Lines(Arc<Mutex<String>>);
    impl<S: tracing::Subscriber> Layer<S> for Lines {
        fn on_event(&self, event: &tracing::Event, _: Context<S>) {
            if event.metadata().target().ends_with("api::trace") {
                event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
                    write!(self.0.lock(), "{field}={value:?} ").unwrap();
                });
            }
        }
    }
    let lines = Arc::default();
    let _guard = tracing::subscriber::set_default(tracing_subscriber::registry().with(Lines(Arc::clone(&lines))));
    let url = pretend(|_| "{}").await;
    for path in ["hush", "v2/keys/hush"] {
        Entry::new(local(), &format!("{url}/{path}")).unwrap().put("hush", "hush").await.unwrap();
    }
    let access = Access { host: Some("node1".into()), user: Some(("root".into(), "hush".into())), ..Access::default() };
    Client::new(local(), url, Version::new(3, 5, 0), access).status().await.unwrap_err();

    let lines = lines.lock();
    for expected in
        [r#""PUT discovery""#, r#""PUT /v2/keys""#, r#"outcome="ok""#, r#""node1" request="Maintenance/Status""#]
    {
        assert!(lines.contains(expected), "{lines}");
    }
    assert!(!lines.contains("hush"), "{lines}");
}

#[test]
fn the_export_format_is_kept_and_checked() {
    let read = |text: &str| serde_json::from_str::<V2Export>(text).map_err(|error| error.to_string());
    let stored = r#"{"version":1,"nodes":[{"key":"/a"},{"key":"/a/b","value":"c","ttl":5}]}"#;
    assert_eq!(serde_json::to_string(&read(stored).unwrap()).unwrap(), stored);
    assert!(read(r#"{"version":3,"nodes":[]}"#).unwrap_err().contains("not 3"));
    assert!(read(r#"{"version":1,"nodes":[{"key":"/../members"}]}"#).unwrap_err().contains("not a v2 key"));
}

#[tokio::test]
async fn a_port_that_never_answers_times_out() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for (scheme, major) in [("http", 2), ("http", 3), ("https", 2), ("https", 3)] {
        let url = format!("{scheme}://{}", listener.local_addr().unwrap()).parse().unwrap();
        let client = Client::new(local(), url, Version::new(major, 3, 0), Access::default());
        assert_eq!(client.with_timeout(Duration::from_millis(100)).status().await, Err(ApiError::TimedOut));
    }
}

/// Callers keep many of these in one future, on any thread and on a stack of 2 MB.
#[test]
fn futures_are_small_and_can_be_sent() {
    fn size(future: impl Future + Send) -> usize {
        size_of_val(&future)
    }
    let (url, access): (Url, _) = ("http://127.0.0.1:1".parse().unwrap(), Access::default());
    let client = Client::new(local(), url.clone(), Version::new(3, 5, 0), access.clone());
    let sizes = [
        size(client.status()),
        size(client.auth_enabled()),
        size(client.member_add(&[], false)),
        size(client.keys()),
        size(client.v2_import(&V2Export { version: 1, snapshot: None, auth: Default::default(), nodes: Vec::new() })),
        size(client.snapshot(tokio::io::sink(), |_, _| {})),
        size(peer_member_list(&local(), &url, &access)),
        size(Entry::new(local(), "http://127.0.0.1:1/token").unwrap().read()),
    ];
    assert!(sizes.iter().all(|&size| size < 16 << 10), "{sizes:?}");
}
