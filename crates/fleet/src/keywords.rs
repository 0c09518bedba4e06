//! The playbook keywords that bear on a login.

/// What a play, role or task says about reaching its hosts, already templated.
#[derive(Clone, Debug, Default)]
pub struct Keywords {
    pub connection: Option<String>,
    pub remote_user: Option<String>,
    pub port: Option<u16>,
    /// `become`
    pub escalate: Option<bool>,
    pub become_user: Option<String>,
    pub become_method: Option<String>,
    pub become_flags: Option<String>,
    pub become_exe: Option<String>,
}
