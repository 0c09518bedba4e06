//! Random units, scripts and settings give an answer or an error, and never a panic or a wrong edit.

use proptest::prelude::*;
use proptest::sample::Index;

use super::*;

/// Pieces of every syntax, to be joined at random.
const PIECES: &[&str] = &[
    " ",
    "\n",
    "\r\n",
    "\\",
    "\\\n",
    "\"",
    "'",
    "`",
    "$",
    "${",
    "$(",
    "(",
    ")",
    "{",
    "}",
    ";",
    ";;",
    "&&",
    "|",
    "<<",
    ">",
    "#",
    "=",
    ":",
    ":-",
    "-",
    "%",
    "é",
    "\u{feff}",
    "\u{a0}",
    "A",
    "$A",
    "if ",
    "fi",
    "else ",
    "export ",
    "unset ",
    ". ",
    "etcd ",
    "sh -c ",
    "env ",
    "--name",
    "name: ",
    "ETCD_NAME=",
    "ETCD_INITIAL_CLUSTER_STATE=",
    "ExecStart=",
    "Environment=",
    "client-transport-security:",
    MANTL_SCRIPT,
    "\\x",
    "\\u",
    "\\3",
    "${A",
    "$((",
    "<<A\nA\n",
    "case ",
    "esac",
    "set -- ",
    "\"$@\"",
    "docker run ",
    "-e ",
    "-v ",
    "%n",
    "[Service]\n",
    ".include ",
    "\0",
];

/// Puts pieces into a text that works, so that the readers get further than on noise alone.
fn spoil(text: &str, changes: &[(Index, &str, usize)]) -> String {
    changes.iter().fold(text.to_owned(), |mut text, (place, piece, removed)| {
        let start = text.floor_char_boundary(place.index(text.len() + 1));
        text.replace_range(start..text.floor_char_boundary(start + removed), piece);
        text
    })
}

fn check_edit(sample: &Sample) -> Result<(), TestCaseError> {
    let Ok(Some(mut service)) = sample.detect() else { return Ok(()) };
    if service.fix_start_script().is_ok() && configure(&mut service, &["name=a b", "key-file=/k"]).is_ok() {
        prop_assert_eq!([service.get("name"), service.get("key-file")], [Some("a b"), Some("/k")]);
    }
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_small_change_to_a_real_file_causes_a_panic_or_a_wrong_edit(
        changes in prop::collection::vec((any::<Index>(), prop::sample::select(PIECES), 0..4_usize), 1..4),
    ) {
        let container = "Environment=\"TAG=v3.5.16\"\nExecStart=/usr/bin/docker run --net=host -v /d:/d \\\n  -e ETCD_NAME=%H etcd:${TAG} etcd --data-dir /d";
        let settings = "# site\nETCD_NAME=\"node1\"\nETCD_DATA_DIR='/var/lib/etcd'\n";
        check_edit(&Sample::mantl(V3_5, settings, &spoil(STATE_PICKING_SCRIPT, &changes)))?;
        check_edit(&Sample::centos(V3_3, &spoil(settings, &changes)))?;
        for unit in [CENTOS_SERVICE, container] {
            check_edit(&Sample::bare(V3_5).unit(SITE_UNIT, &spoil(unit, &changes)).file(MANTL_FILE, settings))?;
        }
    }

    #[test]
    fn no_file_causes_a_panic_or_a_wrong_edit(pieces in prop::collection::vec(prop::sample::select(PIECES), 0..24)) {
        let noise = pieces.concat();
        for sample in [
            Sample::debian(V3_5, &noise),
            Sample::mantl(V3_5, "", &format!("{noise}\netcd")),
            Sample::bare(V3_5).unit(SITE_UNIT, &format!("ExecStart=/usr/bin/etcd {noise}")),
            Sample::debian(V3_5, "ETCD_CONFIG_FILE=/c").file("/c", &noise),
        ] {
            check_edit(&sample)?;
        }
    }
}
