//! The playbook language, against a real Ansible. This also keeps the recordings true.

use crate::cases::Case;

each_case!(agrees_with_ansible);

fn agrees_with_ansible(case: &Case) {
    let Some(ansible) = (if case.is_legacy() { lab::assets::ansible_1_9() } else { lab::assets::ansible() }) else {
        return;
    };
    let project = case.project();
    let summary = case.summary(&project, |arguments| project.agrees(&ansible, arguments));
    if std::env::var_os("QUORATE_RECORD").is_some() {
        std::fs::write(case.recording(), &summary).unwrap();
    }
    case.assert_recorded("ansible", &summary);
}
