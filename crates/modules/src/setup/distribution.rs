//! Which Linux a host runs, under the names that Ansible gives them.

use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::survey::{Survey, setting};

/// The `ID` in os-release, the distribution and its family.
const KNOWN: &[(&str, &str, &str)] = &[
    ("almalinux", "AlmaLinux", "RedHat"),
    ("alpine", "Alpine", "Alpine"),
    ("amzn", "Amazon", "RedHat"),
    ("arch", "Archlinux", "Archlinux"),
    ("centos", "CentOS", "RedHat"),
    ("cloudlinux", "CloudLinux", "RedHat"),
    ("debian", "Debian", "Debian"),
    ("devuan", "Devuan", "Debian"),
    ("fedora", "Fedora", "RedHat"),
    ("kali", "Kali", "Debian"),
    ("linuxmint", "Linux Mint", "Debian"),
    ("ol", "OracleLinux", "RedHat"),
    ("openEuler", "openEuler", "RedHat"),
    ("opensuse-leap", "openSUSE Leap", "Suse"),
    ("opensuse-tumbleweed", "openSUSE Tumbleweed", "Suse"),
    ("pop", "Pop!_OS", "Debian"),
    ("raspbian", "Debian", "Debian"),
    ("rhel", "RedHat", "RedHat"),
    ("rocky", "Rocky", "RedHat"),
    ("scientific", "Scientific", "RedHat"),
    ("sles", "SLES", "Suse"),
    ("ubuntu", "Ubuntu", "Debian"),
];

struct Release<'a> {
    survey: &'a Survey,
    os_release: &'a str,
    /// As in "CentOS Linux release 7.9.2009 (Core)".
    banner: &'a str,
}

impl<'a> Release<'a> {
    fn of(survey: &'a Survey) -> Self {
        Self {
            survey,
            os_release: survey.first_file(&["/etc/os-release", "/usr/lib/os-release"]),
            banner: survey.first_file(&["/etc/centos-release", "/etc/redhat-release"]),
        }
    }

    fn get(&self, key: &str) -> Option<&'a str> {
        setting(self.os_release, key, '=').filter(|value| !value.is_empty())
    }

    fn id(&self) -> &'a str {
        let by_banner = [("CentOS", "centos"), ("Red Hat", "rhel"), ("Scientific", "scientific")];
        let by_banner = || by_banner.into_iter().find(|(start, _)| self.banner.starts_with(start)).map(|(_, id)| id);
        self.get("ID").or_else(by_banner).unwrap_or("OtherLinux")
    }

    fn name_and_family(&self) -> (String, String) {
        let known = |id: &str| KNOWN.iter().find(|known| known.0 == id);
        if let Some(&(_, name, family)) = known(self.id()) {
            return (name.to_owned(), family.to_owned());
        }
        let mut letters = self.id().chars();
        let name: String = letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect();
        let family = self.get("ID_LIKE").and_then(|like| like.split(' ').find_map(known));
        (name.clone(), family.map_or(name, |known| known.2.to_owned()))
    }

    fn version(&self) -> Option<String> {
        let in_banner = self.banner.split(' ').find(|word| word.starts_with(|first: char| first.is_ascii_digit()));
        let debian = self.survey.file("/etc/debian_version");
        match self.id() {
            "centos" if in_banner.is_some() => in_banner.map(|version| version.split('.').take(2).join(".")),
            "debian" if debian.starts_with(|first: char| first.is_ascii_digit()) => Some(debian.to_owned()),
            _ => self.get("VERSION_ID").or(in_banner).map(str::to_owned),
        }
    }

    fn codename(&self) -> Option<&'a str> {
        let bracketed = |text: &'a str| Some(text.split_once('(')?.1.split_once(')')?.0);
        if self.get("NAME") == Some("CentOS Stream") {
            return Some("Stream");
        }
        self.get("VERSION_CODENAME")
            .or(self.get("UBUNTU_CODENAME"))
            .or(setting(self.survey.file("/etc/lsb-release"), "DISTRIB_CODENAME", '='))
            .or(self.get("VERSION").and_then(bracketed))
            .or(bracketed(self.banner))
    }
}

pub fn distribution(survey: &Survey) -> Json {
    let release = Release::of(survey);
    let (name, family) = release.name_and_family();
    let version = release.version().unwrap_or_else(|| "NA".to_owned());
    let mut parts = version.split('.');
    let mut facts = json!({
        "distribution": name,
        "distribution_version": version,
        "distribution_major_version": parts.next(),
        "distribution_release": release.codename().unwrap_or("NA"),
        "distribution_file_variety": if name == "Amazon" { &name } else { &family },
        "os_family": family,
    });
    let has_banner = !survey.file("/etc/redhat-release").is_empty();
    facts["distribution_file_path"] = json!(if has_banner { "/etc/redhat-release" } else { "/etc/os-release" });
    facts["distribution_file_parsed"] = json!(true);
    if let Some(minor) = parts.next().filter(|_| name == "Debian") {
        facts["distribution_minor_version"] = json!(minor);
    }
    facts
}

pub fn lsb(survey: &Survey) -> Json {
    let keys = [
        ("id", "Distributor ID", "DISTRIB_ID"),
        ("description", "Description", "DISTRIB_DESCRIPTION"),
        ("release", "Release", "DISTRIB_RELEASE"),
        ("codename", "Codename", "DISTRIB_CODENAME"),
    ];
    let mut lsb = json!({});
    for (fact, printed, stored) in keys {
        let value =
            setting(survey.field("lsb"), printed, ':').or(setting(survey.file("/etc/lsb-release"), stored, '='));
        value.inspect(|value| lsb[fact] = json!(value));
    }
    if let Some(release) = lsb["release"].as_str() {
        lsb["major_release"] = json!(release.split('.').next());
    }
    json!({ "lsb": lsb })
}

pub fn package_manager(survey: &Survey) -> Json {
    // The family decides first, since a Debian host may well have dnf installed.
    const MANAGERS: &[(&str, &str, &str)] = &[
        ("RedHat", "/run/ostree-booted", "atomic_container"),
        ("RedHat", "/usr/bin/dnf5", "dnf5"),
        ("RedHat", "/usr/bin/dnf", "dnf"),
        ("RedHat", "/usr/bin/microdnf", "dnf"),
        ("RedHat", "/usr/bin/yum", "yum"),
        ("Debian", "/usr/bin/apt-get", "apt"),
        ("Suse", "/usr/bin/zypper", "zypper"),
        ("Archlinux", "/usr/bin/pacman", "pacman"),
        ("Alpine", "/sbin/apk", "apk"),
        ("Gentoo", "/usr/bin/emerge", "portage"),
    ];
    let release = Release::of(survey);
    let (_, family) = release.name_and_family();
    // CentOS 7 can have dnf too, but its packages are yum's.
    let is_before_dnf =
        release.version().is_some_and(|version| matches!(version.split('.').next(), Some("2" | "6" | "7")));
    let installed = MANAGERS.iter().filter(|(_, path, name)| survey.has(path) && !(is_before_dnf && *name == "dnf"));
    let best = installed.min_by_key(|(native, ..)| *native != family);
    json!({ "pkg_mgr": best.map_or("unknown", |&(.., name)| name) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(files: &[(&str, &str)]) -> String {
        let survey = Survey::of(&[("present", "/usr/bin/apt-get\n/usr/bin/dnf\n/usr/bin/yum")], files);
        let facts = distribution(&survey);
        let names =
            ["distribution", "distribution_version", "distribution_major_version", "distribution_release", "os_family"];
        let manager = package_manager(&survey);
        names.iter().map(|name| &facts[name]).chain([&manager["pkg_mgr"]]).filter_map(Json::as_str).join("|")
    }

    #[test]
    fn releases_have_ansibles_names() {
        let os = "/etc/os-release";
        let centos = [
            (os, "NAME=\"CentOS Linux\"\nVERSION=\"7 (Core)\"\nID=\"centos\"\nVERSION_ID=\"7\""),
            ("/etc/centos-release", "CentOS Linux release 7.9.2009 (Core)"),
        ];
        assert_eq!(summary(&centos), "CentOS|7.9|7|Core|RedHat|yum");
        assert_eq!(
            summary(&[("/etc/redhat-release", "CentOS release 6.10 (Final)")]),
            "CentOS|6.10|6|Final|RedHat|yum"
        );
        let rocky = "VERSION=\"9.3 (Blue Onyx)\"\nID=\"rocky\"\nVERSION_ID=\"9.3\"";
        assert_eq!(summary(&[(os, rocky)]), "Rocky|9.3|9|Blue Onyx|RedHat|dnf");
        let ubuntu =
            "ID=ubuntu\nVERSION_ID=\"22.04\"\nVERSION=\"22.04.4 LTS (Jammy Jellyfish)\"\nVERSION_CODENAME=jammy";
        assert_eq!(
            summary(&[(os, ubuntu), ("/etc/debian_version", "bookworm/sid")]),
            "Ubuntu|22.04|22|jammy|Debian|apt"
        );
        assert_eq!(summary(&[(os, "ID=novel\nID_LIKE=\"ubuntu debian\"")]), "Novel|NA|NA|NA|Debian|apt");
    }
}
