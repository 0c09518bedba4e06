//! Facts about the kernel, the clock, the user and the host's security settings.

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};
use serde_json::{Value as Json, json};

use super::facts::{Facts, merged};
use super::survey::{Survey, setting};
use crate::call::words;

pub fn platform(survey: &Survey) -> Json {
    let kernel = |name: &str| survey.file(&format!("/proc/sys/kernel/{name}"));
    let node = kernel("hostname");
    let names: Vec<&str> =
        survey.field("names").lines().next().unwrap_or_default().split_whitespace().skip(1).collect();
    let fqdn = names.iter().find(|name| name.contains('.')).or(names.first()).unwrap_or(&node);
    let machine = Some(kernel("arch")).filter(|machine| !machine.is_empty()).unwrap_or(survey.field("machine"));
    let architecture = if ["i486", "i586", "i686"].contains(&machine) { "i386" } else { machine };
    let mut facts = json!({
        "system": kernel("ostype"),
        "kernel": kernel("osrelease"),
        "kernel_version": kernel("version"),
        "machine": machine,
        "architecture": architecture,
        "userspace_bits": if machine.contains("64") || machine == "s390x" { "64" } else { "32" },
        "nodename": node,
        "hostname": node.split('.').next(),
        "fqdn": fqdn,
        "domain": fqdn.split_once('.').map_or("", |(_, domain)| domain),
    });
    if ["x86_64", "i386"].contains(&architecture) {
        facts["userspace_architecture"] = json!(architecture);
    }
    if let Some(id) = survey.first_file(&["/var/lib/dbus/machine-id", "/etc/machine-id"]).lines().next() {
        facts["machine_id"] = json!(id);
    }
    facts
}

/// Known from the interpreter's file name, which has no patch level.
pub fn python(survey: &Survey) -> Json {
    let executable = survey.field("python");
    let version = executable.rsplit("python").next().unwrap_or_default().trim_end_matches('m');
    let numbers =
        version.split_once('.').and_then(|(major, minor)| major.parse::<u8>().ok().zip(minor.parse::<u8>().ok()));
    let Some((major, minor)) = numbers else { return json!({}) };
    json!({
        "python_version": version,
        "python": { "executable": executable, "version": { "major": major, "minor": minor }, "version_info": [major, minor] },
    })
}

pub fn date_time(survey: &Survey) -> Json {
    let fields: Vec<&str> = survey.field("date").split(' ').collect();
    let [seconds, nanoseconds, offset, zone] = fields[..] else { return json!({}) };
    let times = || {
        let instant = Timestamp::new(seconds.parse().ok()?, nanoseconds.parse().unwrap_or(0)).ok()?;
        let offset: i32 = offset.parse().ok()?;
        let offset = Offset::from_seconds(offset / 100 * 3600 + offset % 100 * 60).ok()?;
        Some((TimeZone::fixed(offset).to_datetime(instant), TimeZone::UTC.to_datetime(instant)))
    };
    let Some((local, universal)) = times() else { return json!({}) };
    let formats = [
        ("year", local, "%Y"),
        ("month", local, "%m"),
        ("day", local, "%d"),
        ("weekday", local, "%A"),
        ("weekday_number", local, "%w"),
        ("weeknumber", local, "%W"),
        ("hour", local, "%H"),
        ("minute", local, "%M"),
        ("second", local, "%S"),
        ("date", local, "%Y-%m-%d"),
        ("time", local, "%H:%M:%S"),
        ("iso8601", universal, "%Y-%m-%dT%H:%M:%SZ"),
        ("iso8601_micro", universal, "%Y-%m-%dT%H:%M:%S%.6fZ"),
        ("iso8601_basic", local, "%Y%m%dT%H%M%S%6f"),
        ("iso8601_basic_short", local, "%Y%m%dT%H%M%S"),
    ];
    let formatted = formats.map(|(name, time, format)| (name.to_owned(), json!(time.strftime(format).to_string())));
    let rest = json!({ "epoch": seconds, "epoch_int": seconds, "tz": zone, "tz_offset": offset });
    json!({ "date_time": merged(rest, formatted) })
}

pub fn user(survey: &Survey) -> Json {
    let ids = |name| {
        let line = setting(survey.file("/proc/self/status"), name, ':').unwrap_or_default();
        let mut ids = line.split_whitespace().map(|id| id.parse::<u32>().ok());
        (ids.next().flatten(), ids.next().flatten())
    };
    let ((real_user, effective_user), (real_group, effective_group)) = (ids("Uid"), ids("Gid"));
    let entry: Vec<&str> = survey.field("user").split(':').collect();
    let number = |index: usize| entry.get(index)?.parse::<u32>().ok();
    json!({
        "user_id": entry.first(),
        "user_uid": number(2).or(real_user),
        "user_gid": number(3).or(real_group),
        "user_gecos": entry.get(4),
        "user_dir": entry.get(5),
        "user_shell": entry.get(6),
        "real_user_id": real_user,
        "effective_user_id": effective_user,
        "real_group_id": real_group,
        "effective_group_id": effective_group,
    })
}

pub fn environment(survey: &Survey) -> Json {
    let pairs = survey.file("/proc/self/environ").split('\0').filter_map(|pair| pair.split_once('='));
    json!({ "env": pairs.map(|(name, value)| (name.to_owned(), json!(value))).collect::<Facts>() })
}

pub fn command_line(survey: &Survey) -> Json {
    let (mut last, mut every) = (Facts::new(), Facts::new());
    for word in words(survey.file("/proc/cmdline")).unwrap_or_default() {
        let (name, value) = word.split_once('=').map_or((&*word, json!(true)), |(name, value)| (name, json!(value)));
        match every.get_mut(name).filter(|_| value.is_string()) {
            Some(Json::Array(values)) => values.push(value.clone()),
            Some(earlier) => *earlier = json!([earlier, value]),
            None => drop(every.insert(name.to_owned(), value.clone())),
        }
        last.insert(name.to_owned(), value);
    }
    json!({ "cmdline": last, "proc_cmdline": every })
}

pub fn service_manager(survey: &Survey) -> Json {
    let signs = [
        ("/run/systemd/system", "systemd"),
        ("/sbin/initctl", "upstart"),
        ("/sbin/openrc", "openrc"),
        ("/etc/init.d", "sysvinit"),
    ];
    let manager = match survey.file("/proc/1/comm") {
        "openrc-init" => "openrc",
        "runit-init" => "runit",
        first if !["", "init"].contains(&first) && !first.ends_with("sh") => first,
        _ => signs.into_iter().find(|(path, _)| survey.has(path)).map_or("service", |(_, name)| name),
    };
    json!({ "service_mgr": manager })
}

pub fn systemd(survey: &Survey) -> Json {
    let Some((first, features)) = survey.field("systemd").split_once('\n') else { return json!({}) };
    let version = first.split(' ').nth(1).and_then(|version| version.parse::<u32>().ok());
    json!({ "systemd": { "version": version, "features": features } })
}

pub fn chroot(survey: &Survey) -> Json {
    json!({ "is_chroot": survey.field("chroot") == "yes" })
}

pub fn selinux(survey: &Survey) -> Json {
    let configured = |key| setting(survey.file("/etc/selinux/config"), key, '=').unwrap_or("unknown");
    let selinux = match survey.file("/sys/fs/selinux/enforce") {
        "" => json!({ "status": "disabled" }),
        enforce => json!({
            "status": "enabled",
            "mode": if enforce == "1" { "enforcing" } else { "permissive" },
            "config_mode": configured("SELINUX"),
            "type": configured("SELINUXTYPE"),
            "policyvers": survey.file("/sys/fs/selinux/policyvers").parse::<u32>().ok(),
        }),
    };
    // Roles test the second before they trust the first.
    json!({ "selinux": selinux, "selinux_python_present": true })
}

pub fn apparmor(survey: &Survey) -> Json {
    json!({ "apparmor": { "status": if survey.has("/sys/kernel/security/apparmor") { "enabled" } else { "disabled" } } })
}

pub fn fips(survey: &Survey) -> Json {
    json!({ "fips": survey.file("/proc/sys/crypto/fips_enabled") == "1" })
}

pub fn host_keys(survey: &Survey) -> Json {
    let mut facts = json!({});
    for algorithm in survey.matching("/etc/ssh/ssh_host_", "_key.pub") {
        let mut words = survey.file(&format!("/etc/ssh/ssh_host_{algorithm}_key.pub")).split_whitespace();
        facts[format!("ssh_host_key_{algorithm}_public_keytype")] = json!(words.next());
        facts[format!("ssh_host_key_{algorithm}_public")] = json!(words.next());
    }
    facts
}
