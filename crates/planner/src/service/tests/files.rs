//! The script that edits files, run on real ones.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use super::*;
use crate::service::text;

fn edit(path: &Path, before: Option<&str>, after: Option<&str>) -> FileEdit {
    FileEdit::new(path.to_str().unwrap(), before.map(str::to_owned), after.map(str::to_owned))
}

fn apply(edits: &[FileEdit]) -> Result<(), String> {
    let output = Command::new("sh").args(["-c", &FileEdit::script(edits)]).output().unwrap();
    if output.status.success() { Ok(()) } else { Err(String::from_utf8(output.stderr).unwrap()) }
}

fn contents(directory: &Path) -> Vec<Vec<u8>> {
    let mut all: Vec<_> =
        fs::read_dir(directory).unwrap().map(|file| fs::read(file.unwrap().path()).unwrap()).collect();
    all.sort();
    all
}

#[test]
fn replaces_through_a_link_keeping_the_mode_and_one_backup() {
    let directory = tempfile::tempdir().unwrap();
    let (file, link) = (directory.path().join("real/it's"), directory.path().join("link"));
    let (old, new) = (b"old \xff".to_vec(), b"-100% '\\n' $(x) \xff\r\n\n".to_vec());
    fs::create_dir(file.parent().unwrap()).unwrap();
    fs::write(&file, &old).unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&file, &link).unwrap();
    let chain = [
        edit(&link, Some(&text::decode(&old)), Some("between")),
        edit(&link, Some("between"), Some(&text::decode(&new))),
    ];
    for _ in 0..2 {
        apply(&chain).unwrap();
        assert_eq!(contents(file.parent().unwrap()), [new.clone(), old.clone()]);
    }
    assert!(link.is_symlink());
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn creates_and_removes() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("new/file");
    let creation = edit(&file, None, Some(""));
    apply(std::slice::from_ref(&creation)).unwrap();
    assert_eq!(fs::read(&file).unwrap(), b"");
    apply(&[creation.reversed()]).unwrap();
    assert!(!file.exists());
}

#[test]
fn changes_nothing_if_any_file_is_unexpected_or_cannot_be_written() {
    let directory = tempfile::tempdir().unwrap();
    let (first, second) = (directory.path().join("first"), directory.path().join("second"));
    fs::write(&first, "1").unwrap();
    fs::write(&second, "someone else's").unwrap();
    let good = edit(&first, Some("1"), Some("one"));
    assert!(apply(&[good.clone(), edit(&second, Some("2"), Some("two"))]).unwrap_err().contains("second has changed"));
    apply(&[good, edit(&second.join("below"), None, Some("two"))]).unwrap_err();
    assert_eq!(contents(directory.path()), [b"1".to_vec(), b"someone else's".to_vec()]);
}

#[test]
fn secrets_are_masked_in_diffs_and_json() {
    let text = "ETCD_ROOT_PASSWORD=\"hunter2 hunter2\"\nETCDCTL_USER=root:hunter2\ndiscovery-password: hunter2\n\
                etcd --discovery-password hunter2 --discovery-proxy=http://me:hunter2@proxy:1\n\
                ETCD_INITIAL_CLUSTER_TOKEN=shown\n# the token is shown\n";
    let edit = FileEdit::new("/e", None, Some(text.to_owned()));
    for shown in [edit.diff(), serde_json::to_string(&edit).unwrap()] {
        assert!(
            !shown.contains("hunter2") && shown.contains("TOKEN=shown") && shown.contains("token is shown"),
            "{shown}"
        );
    }
}
