//! Tests TLS and etcd's own authentication.

use std::fs;

use hyper::Method;
use quorate_planner::version::Version;
use serde_json::json;

use crate::api::http::Request;
use crate::api::tests::server::{Release, Server, WAIT_LIMIT, eventually, for_each_release, local};
use crate::api::{Access, ApiError, Client, peer_member_list};
use crate::tls::Identity;
use crate::tls::tests::{Ca, KeyForm};

fn with_mutual_tls(release: &Release, name: &str, ca: &Ca) -> Server {
    let mut server = Server::new(release, name);
    let issued = ca
        .authority()
        .issue(name, &[server.peer_url.host.clone(), "127.0.0.1".to_owned()], quorate_planner::plan::Profile::MEMBER)
        .unwrap();
    for (flag, pem) in [("trusted-ca", &ca.certificate), ("cert", &issued.certificate), ("key", &issued.key)] {
        let path = server.file(flag);
        fs::write(&path, pem).unwrap();
        server.flags.extend(["", "peer-"].map(|side| format!("--{side}{flag}-file={}", path.display())));
    }
    server.flags.extend(["--client-cert-auth", "--peer-client-cert-auth"].map(str::to_owned));
    (server.client_url.scheme, server.peer_url.scheme) = ("https".into(), "https".into());
    server.access.tls = Some(ca.identity("operator", &[]));
    server
}

for_each_release!(issued_certificates_carry_a_cluster);
async fn issued_certificates_carry_a_cluster(release: Release) {
    let ca = Ca::new(KeyForm::Pkcs1);
    let mut servers = ["a", "b"].map(|name| with_mutual_tls(&release, name, &ca));
    let cluster = format!("--initial-cluster={},{}", servers[0].entry(), servers[1].entry());
    servers.iter_mut().for_each(|server| server.start(&[&cluster]));
    servers[0].ready().await;
    let server = &servers[0];
    assert_eq!(peer_member_list(&local(), &server.peer_url, &server.access).await.unwrap().1.len(), 2);
    assert!(server.client().keys().await.unwrap().complete);
    assert!(!eventually(async || server.client().auth_enabled().await).await);

    let (ours, foreign) = (ca.identity("operator", &[]), Ca::new(KeyForm::Sec1).identity("stranger", &[]));
    for (identity, expected) in [
        (Identity { ca: foreign.ca.clone(), ..ours.clone() }, "is not signed by a trusted CA"),
        (Identity { key: foreign.key.clone(), ..ours.clone() }, "does not belong to the certificate"),
        (Identity { ca: ours.ca.clone(), ..foreign }, "alert"),
        (Identity { ca: ours.ca, ..Identity::default() }, "alert"),
    ] {
        for version in [release.version, Version::new(2, 3, 8)] {
            let access = Access { tls: Some(identity.clone()), ..Access::default() };
            let outcome = Client::new(local(), server.client_url.clone(), version, access)
                .with_timeout(WAIT_LIMIT)
                .members()
                .await;
            assert!(
                matches!(&outcome, Err(ApiError::Tls(why)) if why.contains(expected)),
                "{version}, {expected}: {outcome:?}"
            );
        }
    }
}

for_each_release!(a_server_is_known_by_name_by_pin_or_by_consent: v3_4 "3.4");
async fn a_server_is_known_by_name_by_pin_or_by_consent(release: Release) {
    let ca = Ca::new(KeyForm::Pkcs8);
    let trusting = |pem: &[u8]| Access {
        tls: Some(Identity { ca: Some(pem.to_vec()), ..Identity::default() }),
        ..Access::default()
    };
    let by_ca = trusting(ca.certificate.as_bytes());
    for (names, refusal, cure) in [
        (
            &["etcd.test"][..],
            "is for etcd.test, not 127.",
            Access { server_names: vec!["etcd.test".into()], ..by_ca.clone() },
        ),
        (&[], "has no subjectAltName", Access { chain_only: true, ..by_ca.clone() }),
    ] {
        let mut server = Server::new(&release, "named");
        let Identity { certificate: Some(certificate), key: Some(key), .. } = ca.identity("named", names) else {
            panic!()
        };
        for (flag, pem) in [("cert", &certificate), ("key", &key)] {
            fs::write(server.file(flag), pem).unwrap();
            server.flags.push(format!("--{flag}-file={}", server.file(flag).display()));
        }
        (server.client_url.scheme, server.access) = ("https".into(), cure);
        server.start_alone(&[]).await;
        server.access = trusting(&certificate);
        server.client().status().await.unwrap();
        server.access = by_ca.clone();
        assert!(server.client().status().await.unwrap_err().to_string().contains(refusal));
    }
}

for_each_release!(authentication);
async fn authentication(release: Release) {
    let mut server = Server::alone(&release, &[]).await;
    let with_password = |server: &Server, password: &str, version| {
        let access = Access { user: Some(("root".into(), password.into())), ..Access::default() };
        assert!(!format!("{access:?}").contains(password));
        Client::new(local(), server.client_url.clone(), version, access).with_timeout(WAIT_LIMIT)
    };
    let (nobody, root) = (server.client(), with_password(&server, "s3cret", release.version));
    assert_eq!(root.keys().await.unwrap().entries.len(), 0, "credentials do no harm before they are needed");

    let mut etcd = server.v3().await;
    etcd.put("v3", "value", None).await.unwrap();
    assert!(server.v2(Method::PUT, "/v2?value=value").await);
    etcd.user_add("root", "s3cret", None).await.unwrap();
    etcd.role_add("root").await.unwrap();
    etcd.user_grant_role("root", "root").await.unwrap();
    etcd.auth_enable().await.unwrap();
    assert_eq!(nobody.auth_enabled().await, Ok(true));
    assert_eq!(nobody.read_with_quorum().await, Ok(()));
    assert!(matches!(nobody.keys().await, Err(ApiError::Auth(_))));
    assert!(matches!(with_password(&server, "wrong", release.version).keys().await, Err(ApiError::Auth(_))));
    assert_eq!(root.keys().await.unwrap().entries.len(), 2);
    with_password(&server, "s3cret", release.version).snapshot(tokio::io::sink(), |_, _| {}).await.unwrap();
    with_password(&server, "s3cret", release.version).defragment().await.unwrap();

    // A restart forgets every token.
    server.kill();
    server.start_alone(&[]).await;
    assert_eq!(root.keys().await.unwrap().entries.len(), 2);

    let user = Request::new(Method::PUT, "/v2/auth/users/root").json(&json!({ "user": "root", "password": "s3cret" }));
    let guest = json!({ "role": "guest", "revoke": { "kv": { "read": ["/*"], "write": ["/*"] } } });
    let guest = Request::new(Method::PUT, "/v2/auth/roles/guest").json(&guest);
    for request in [user, Request::new(Method::PUT, "/v2/auth/enable"), guest] {
        eventually(async || root.http().send(request.clone()).await?.success().map(drop)).await;
    }
    assert_eq!(server.client_of(Version::new(2, 3, 8)).auth_enabled().await, Ok(true));
    assert!(matches!(nobody.v2_keys().await, Err(ApiError::Auth(_))));
    assert_eq!(root.v2_keys().await.unwrap().entries.len(), 1);
}
