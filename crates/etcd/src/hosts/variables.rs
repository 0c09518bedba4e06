//! Reads a host's `etcd_*` inventory variables. All are optional, and only override what is detected on the host.

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_fleet::ConnectionManager;
use quorate_inventory::value;
use quorate_planner::observation::Role;
use quorate_planner::service::Overrides;

/// One host's `etcd_*` inventory variables.
#[derive(Clone, Default)]
pub struct Variables {
    pub role: Option<Role>,
    pub member_name: Option<String>,
    /// `etcd_address`, which takes precedence even over the URLs in the host's own settings.
    pub forced_address: Option<String>,
    pub private_address: Option<String>,
    pub ssh_address: Option<String>,
    pub service: Overrides,
    pub hosts_file: String,
    pub state_dir: String,
    pub client: ClientVariables,
}

/// The credentials for the client port. The paths are on the host.
#[derive(Clone, Default)]
pub struct ClientVariables {
    pub ca_file: Option<String>,
    pub cert_file: Option<String>,
    pub key_file: Option<String>,
    pub user: Option<(String, String)>,
    pub chain_only: bool,
}

impl Variables {
    /// `common` holds what the command line says for all hosts.
    pub fn read(fleet: &ConnectionManager, host: &str, common: &Overrides) -> Result<Self> {
        let text = |name: &str| -> Result<Option<String>> {
            let Some(found) = fleet.variable(host, name)?.filter(|found| !found.is_none()) else { return Ok(None) };
            let text = value::text(&found)?.map_or_else(|| found.to_string(), |text| text.to_string());
            Ok(Some(text).filter(|text| !text.is_empty()))
        };
        let first = |names: &[&str]| names.iter().find_map(|name| text(name).transpose()).transpose();
        let role = match text("etcd_role")?.as_deref() {
            None => None,
            Some("voter") => Some(Role::Voter),
            Some("gateway") => Some(Role::Gateway),
            Some(other) => return Err(Error::input(format!("etcd_role is {other:?}, not voter or gateway"))),
        };
        let user = match (text("etcd_auth_user")?, text("etcd_auth_password")?) {
            (None, None) => None,
            (user, Some(password)) => Some((user.unwrap_or_else(|| "root".to_owned()), password)),
            (Some(_), None) => return Err(Error::input("etcd_auth_user is set, but etcd_auth_password is not")),
        };
        Ok(Self {
            role,
            member_name: text("etcd_member_name")?,
            forced_address: text("etcd_address")?,
            private_address: first(&["private_ipv4", "ip"])?,
            ssh_address: first(&["ansible_host", "ansible_ssh_host"])?,
            service: Overrides {
                unit: common.unit.clone().or(text("etcd_unit")?),
                start_command: text("etcd_start_command")?,
                stop_command: text("etcd_stop_command")?,
                env_file: text("etcd_env_file")?,
                config_file: text("etcd_config_file")?,
                binary: text("etcd_binary")?,
                data_dir: text("etcd_data_dir")?,
                user: text("etcd_user")?,
                run_dir: text("etcd_run_dir")?.unwrap_or_else(|| common.run_dir.clone()),
                ..common.clone()
            },
            hosts_file: text("etcd_hosts_file")?.unwrap_or_else(|| "/etc/hosts".to_owned()),
            state_dir: text("etcd_state_dir")?.unwrap_or_else(|| "/var/lib/quorate".to_owned()),
            client: ClientVariables {
                ca_file: text("etcd_client_ca_file")?,
                cert_file: text("etcd_client_cert_file")?,
                key_file: text("etcd_client_key_file")?,
                user,
                chain_only: text("etcd_tls_chain_only")?.and_then(|word| value::boolean(&word)).unwrap_or(false),
            },
        })
    }
}

/// Gives members that share a machine a state directory each, named after the unit, since a note is about one member.
pub fn separate_state_dirs(hosts: &mut [Variables]) {
    let machine = |host: &Variables| Some((host.ssh_address.clone()?, host.state_dir.clone()));
    let units = hosts.iter().filter_map(|host| Some((machine(host)?, host.service.unit.clone()))).into_group_map();
    for host in hosts {
        let is_shared =
            machine(host).and_then(|machine| units.get(&machine)).is_some_and(|units| !units.iter().all_equal());
        if let Some(unit) = host.service.unit.as_ref().filter(|_| is_shared) {
            host.state_dir = format!("{}/{}", host.state_dir, unit.trim_end_matches(".service"));
        }
    }
}
