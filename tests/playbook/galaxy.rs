//! `quorate galaxy`, with real git repositories and archives, and a Galaxy server on loopback.

use std::collections::HashMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;

use lab::Finished;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::Project;

/// What the server has, by path and query.
#[derive(Default)]
struct Galaxy(HashMap<String, Vec<u8>>);

impl Galaxy {
    fn put(&mut self, path: &str, answer: &Value) {
        self.0.insert(path.to_owned(), answer.to_string().into_bytes());
    }

    /// Each version is on a page of its own, and has a role that prints it.
    fn collection(&mut self, name: &str, versions: &[(&str, Value)]) {
        let base = format!("/api/v3/collections/{}/versions/", name.replace('.', "/"));
        let page = |index: usize| format!("{base}?limit={}", 100 + index);
        for (index, (version, dependencies)) in versions.iter().enumerate() {
            let (namespace, short) = name.split_once('.').unwrap();
            let info = json!({"namespace": namespace, "name": short, "version": version, "dependencies": dependencies});
            let archive = pack(&format!(
                "-- in/MANIFEST.json --\n{}\n-- in/roles/say/tasks/main.yml --\n- debug: {{msg: {name} {version}}}\n",
                json!({"collection_info": info})
            ));
            let (url, sum) = (format!("/{name}-{version}.tar.gz"), hex::encode(Sha256::digest(&archive)));
            let next = (index + 1 < versions.len()).then(|| page(index + 1));
            self.put(&page(index), &json!({"data": [{"version": version}], "links": {"next": next}}));
            self.put(
                &format!("{base}{version}/"),
                &json!({"download_url": url, "artifact": {"sha256": sum}, "metadata": info}),
            );
            self.0.insert(url, archive);
        }
    }

    /// Serves whoever has the token, until the test ends. Gives the settings for it.
    fn serve(mut self) -> String {
        self.put("/api/", &json!({"available_versions": {"v1": "v1/", "v3": "v3/"}}));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let head: Vec<_> =
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
                let (status, body) = match self.0.get(head[0].split(' ').nth(1).unwrap()) {
                    _ if !head.iter().any(|line| line == "Authorization: Token open") => (401, &[][..]),
                    Some(body) => (200, &body[..]),
                    None => (404, &[][..]),
                };
                write!(stream, "HTTP/1.0 {status} -\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
                stream.write_all(body).unwrap();
            }
        });
        format!("[galaxy]\nserver_list = own\n[galaxy_server.own]\nurl = http://{address}\ntoken = open\n")
    }
}

fn sh(project: &Project, script: &str) {
    let script = format!("git() {{ command git -c user.name=a -c user.email=a@example.com \"$@\"; }}; {script}");
    let output = Command::new("sh").args(["-ec", &script]).current_dir(project.path("")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

/// The files under `in/`, as a tar.gz.
fn pack(files: &str) -> Vec<u8> {
    let project = Project::new(files);
    sh(&project, "tar -czf out -C in .");
    fs::read(project.path("out")).unwrap()
}

fn galaxy(project: &Project, arguments: &str) -> Finished {
    let (home, words) = (project.path(""), arguments.split(' '));
    project.command(&["galaxy"].into_iter().chain(words).collect::<Vec<_>>(), &[("HOME", home.to_str().unwrap())], b"")
}

fn server() -> Galaxy {
    let mut server = Galaxy::default();
    server.collection(
        "my.base",
        &[("1.0.0", json!({})), ("1.10.0", json!({})), ("2.0.0", json!({})), ("3.0.0-rc.1", json!({}))],
    );
    server.collection("my.web", &[("1.0.0", json!({"my.base": ">=1.0.0"})), ("2.0.0", json!({"my.base": ">=2.0.0"}))]);
    server.put("/api/v1/roles/?owner__username=ann&name=ntp", &json!({"results": [{"id": 7}]}));
    let versions = ["1.9.0", "1.10.0"].map(|name| json!({"name": name, "download_url": format!("/ntp-{name}")}));
    server.put("/api/v1/roles/7/versions/?page_size=50", &json!({"results": versions}));
    for name in ["1.9.0", "1.10.0"] {
        server.0.insert(
            format!("/ntp-{name}"),
            pack(&format!("-- in/ntp/tasks/main.yml --\n- debug: {{msg: ntp {name}}}\n")),
        );
    }
    server
}

#[test]
fn a_requirements_file_is_installed_and_then_runs() {
    let project = Project::new(&format!(
        "- {{hosts: a, gather_facts: false, roles: [time, packed, my.web.say, my.base.say, my.own.say]}}
-- requirements.yml --
roles:
  - {{src: ./repository, scm: git, version: v1, name: time}}
  - src: ./packed.tar.gz
collections:
  - my.web
  - {{name: my.base, version: '<2.0.0'}}
  - {{name: './repository#/collections', type: git}}
-- repository/meta/main.yml --
dependencies: [ann.ntp]
-- repository/tasks/main.yml --
- debug: {{msg: tagged}}
-- repository/collections/own/galaxy.yml --
{{namespace: my, name: own, version: 0.1.0}}
-- repository/collections/own/roles/say/tasks/main.yml --
- debug: {{msg: from git}}
-- packed-1/tasks/main.yml --
- debug: {{msg: unpacked}}
-- ansible.cfg --
{}",
        server().serve()
    ));
    sh(
        &project,
        "tar -czf packed.tar.gz packed-1; cd repository; git init -q; git add .; git commit -qm 1; git tag v1",
    );
    sh(&project, "cd repository; sed -i s/tagged/later/ tasks/main.yml; git commit -qam 2");
    galaxy(&project, "install -r requirements.yml").assert_code(0);
    let run = project.quorate(&[]).assert_code(0);
    for said in ["tagged", "ntp 1.10.0", "unpacked", "my.web 1.0.0", "my.base 1.10.0", "from git"] {
        assert!(run.says(&format!("\"msg\": \"{said}\"")), "{run}");
    }
    galaxy(&project, "install -r requirements.yml")
        .assert_says("time v1 is already")
        .assert_says("my.web 1.0.0 is already");
    galaxy(&project, "role install ann.ntp,1.9.0").assert_code(0).assert_says("add --force");
    galaxy(&project, "role install ann.ntp,1.9.0 --force").assert_says("installed ann.ntp 1.9.0");
    galaxy(&project, "collection install my.web -U")
        .assert_says("installed my.web 2.0.0")
        .assert_says("installed my.base 2.0.0");
    assert_eq!(fs::read_dir(project.path(".ansible/roles")).unwrap().count(), 3);
}

#[test]
fn a_failure_is_named_and_leaves_what_was_installed() {
    let mut server = server();
    server.0.insert("/my.web-2.0.0.tar.gz".into(), b"cut".to_vec());
    server.0.insert("/ntp-1.9.0".into(), b"<html>".to_vec());
    let settings = server.serve();
    let project = Project::new(&format!("-- ansible.cfg --\n{settings}-- odd/tasks/main.yml --\n"));
    galaxy(&project, "collection install my.base:1.0.0").assert_code(0);
    galaxy(&project, "install ann.ntp").assert_code(0);
    sh(&project, "ln -s ../../../../inventory odd/tasks/link; tar -czf odd.tar.gz odd");
    let cases = [
        ("collection install my.web", 1, "my.web-2.0.0.tar.gz lacks the checksum"),
        (
            "collection install my.web:2.0.0 my.base:<2",
            1,
            "my.base is needed as <2 for the requirements and >=2.0.0 for my.web 2.0.0",
        ),
        ("collection install my.absent", 1, "no Galaxy server has it"),
        ("collection install my.base:new", 2, "`new` is not a range"),
        ("install ann.absent", 1, "ann.absent: no Galaxy server has this role"),
        ("install ann.ntp,1.9.0 --force", 2, "not a whole tar"),
        ("install ./odd.tar.gz,,ann.ntp --force", 2, "tasks/link is a link to"),
        ("install git+./absent,,ann.ntp --force", 1, "does not exist"),
    ];
    for (arguments, code, message) in cases {
        galaxy(&project, arguments).assert_code(code).assert_says(message);
    }
    assert!(project.read(".ansible/roles/ann.ntp/tasks/main.yml").contains("1.10.0"));
    assert!(project.read(".ansible/collections/ansible_collections/my/base/MANIFEST.json").contains("1.0.0"));
    assert_eq!(fs::read_dir(project.path(".ansible/roles")).unwrap().count(), 1);

    fs::write(project.path("ansible.cfg"), settings.replace("= open", "= wrong")).unwrap();
    galaxy(&project, "collection install my.web").assert_code(1).assert_says("refuses access");
    for (text, message) in [
        ("rolls: []", ":1: the only keys"),
        ("roles:\n- {version: 1}", ":2: a role needs"),
        ("- include: r.yml", "nest"),
    ] {
        fs::write(project.path("r.yml"), text).unwrap();
        galaxy(&project, "install -r r.yml").assert_code(2).assert_says(message);
    }
}
