//! What callers see and `quorate inventory` does not print. The rest is tested through the binary.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use proptest::prelude::*;
use quorate_base::ask::Ask;
use quorate_base::error::Result;
use zeroize::Zeroizing;

use super::value::HashBehaviour;
use super::*;

const FLEET: &str = "loner\n[site:children]\nweb\ndb\n[db]\ndb1.example.com\n[web]\nweb2\nweb1\n[spare]\n192.0.2.1";

/// `correct-horse`, under the password `open sesame`.
const VAULTED: &str = "$ANSIBLE_VAULT;1.1;AES256
32333432346163663565656634346561313261313832666662333763396362636235613931363333
6331623432343338383631343732613239323163346135300a663532353038623264623437666466
32623631396335373261653639373664626633613564633062323830626163386163393966613631
6634376666353732370a646131396162303266323339373936323933646264303033396337616162
3161
";

struct Operator;

impl Ask for Operator {
    fn confirm(&self, _: &str) -> Option<bool> {
        None
    }

    fn secret(&self, prompt: &str) -> Result<Zeroizing<String>> {
        Ok(Zeroizing::new(if prompt == "Vault password (prod): " { "open sesame" } else { "guess" }.to_owned()))
    }

    fn warn(&self, _: &str) {}
}

fn load(directory: &Path, hosts: &str) -> Result<Inventory> {
    std::fs::write(directory.join("hosts"), hosts).unwrap();
    let mut inventory = Inventory::new(HashBehaviour::Replace, Vault::default(), Arc::new(Operator));
    source::read_all(&mut inventory, vec![directory.join("hosts")], &Config::default()).map(|()| inventory)
}

fn select(inventory: &Inventory, pattern: &str) -> String {
    inventory.select(pattern).unwrap().join(" ")
}

#[test]
fn hosts_come_in_the_order_of_the_terms_and_then_of_group_depth() {
    let directory = tempfile::tempdir().unwrap();
    let mut inventory = load(directory.path(), FLEET).unwrap();
    assert_eq!(select(&inventory, "all"), "loner 192.0.2.1 db1.example.com web2 web1");
    assert_eq!(select(&inventory, "web1:db:web"), "web1 db1.example.com web2");
    inventory.set_limit("web1,db").unwrap();
    assert_eq!(select(&inventory, "all:localhost"), "db1.example.com web1");
    assert_eq!(inventory.group("web").unwrap().join(" "), "web2 web1");
}

#[test]
fn hosts_know_their_names_groups_and_source() {
    let directory = tempfile::tempdir().unwrap();
    let inventory = load(directory.path(), FLEET).unwrap();
    let vars = inventory.host_vars("db1.example.com").unwrap();
    assert_eq!(vars["inventory_hostname_short"], Value::from("db1"));
    assert_eq!(vars["group_names"], Value::from(vec!["db", "site"]));
    assert_eq!(PathBuf::from(vars["inventory_dir"].to_string()), directory.path());
    assert_eq!(inventory.host_vars("192.0.2.1").unwrap()["inventory_hostname_short"], Value::from("192.0.2.1"));
    assert_eq!(select(&inventory, "localhost"), "localhost");
    assert_eq!(inventory.host_vars("localhost").unwrap()["ansible_connection"], Value::from("local"));
}

#[test]
fn a_group_made_by_a_playbook_gets_its_files_until_the_inventory_is_read_again() {
    let directory = tempfile::tempdir().unwrap();
    std::fs::create_dir(directory.path().join("group_vars")).unwrap();
    std::fs::write(directory.path().join("group_vars/fresh.yml"), "from: file").unwrap();
    let mut inventory = load(directory.path(), FLEET).unwrap();
    inventory.set_limit("!web2").unwrap();
    assert!(inventory.groups().get_attr("fresh").unwrap().is_undefined());

    inventory.add_host("new", &Vars::new()).unwrap();
    inventory.add_to_group("new", "fresh").unwrap();
    assert_eq!(inventory.host_vars("new").unwrap()["from"], Value::from("file"));
    assert_eq!(inventory.groups().get_attr("fresh").unwrap(), Value::from(vec!["new"]));
    assert_eq!(select(&inventory, "ungrouped:fresh"), "loner new");

    std::fs::write(directory.path().join("hosts"), "web2\nweb3").unwrap();
    let project = Project { config: Config::default(), vault: Vault::default(), inventory, extra_vars: Vars::new() };
    assert_eq!(select(&project.read_inventory_again().unwrap(), "all"), "web3");
}

#[test]
fn an_inline_secret_shows_only_when_revealed_and_is_masked_from_then_on() {
    let ids = ["@prompt".to_owned(), "prod@prompt".to_owned()];
    let request = PasswordRequest { ids: &ids, ..PasswordRequest::default() };
    let vault = Vault::unlock(&request, &Config::default(), &Operator).unwrap();
    let secret = vault.inline(VAULTED, Path::new("vars.yml"), 3);
    assert_eq!(value::text(&secret).unwrap().as_deref(), Some("correct-horse"));
    assert!(!format!("{secret} {secret:?}").contains("horse"));
    assert_eq!(vault.mask("said correct-horse"), "said ********");

    let locked = Vault::default().inline(VAULTED, Path::new("vars.yml"), 3);
    assert!(value::text(&locked).unwrap_err().message.starts_with("vars.yml:3: this is encrypted"));
}

#[test]
fn sealing_gives_what_ansible_gives_for_the_same_salt() {
    let from_ansible = "$ANSIBLE_VAULT;1.2;AES256;prod
37333631366337340a36306232616436623330623639666239333731613565666466666432623365
3030636564653233666661653136646565336135643936336163363531616630610a363238326131
62393132383238613063376563313562316362623031326263613336313535356334636431666337
626638303535396466633035666466323938
";
    assert_eq!(Vault::seal("sixteen bytes ok", "pw", Some("salt"), "prod").unwrap(), from_ansible);
    let vault = Vault::default();
    assert_eq!(vault.open_with(&Vault::seal("é", "pw", None, "default").unwrap(), "pw").unwrap(), "é");
    assert!(vault.open_with(from_ansible, "guess").is_err());
}

fn scraps() -> impl Strategy<Value = String> {
    let words = r#"[ ] { } ( ) : , = ' " \ # - _ . * & ! ~ ? | << 0 1 0x e é a all vars children hosts !vault !unsafe"#;
    let scrap = prop::sample::select(words.split(' ').chain([" ", "\n", "\n  ", ": "]).collect::<Vec<_>>());
    prop::collection::vec(scrap, 0..16).prop_map(|scraps| scraps.concat())
}

proptest! {
    #[test]
    fn any_text_loads_or_is_refused_with_its_place(text in scraps()) {
        let directory = tempfile::tempdir().unwrap();
        let place = directory.path().join("hosts").display().to_string();
        for hosts in [text.clone(), format!("[g]\n[g:vars]\nv={text}"), format!("g:\n vars:\n  v: {text}")] {
            match load(directory.path(), &hosts) {
                Ok(inventory) => drop(inventory.select(&text)),
                Err(error) => prop_assert!(error.message.starts_with(&place), "{error}"),
            }
        }
    }
}
