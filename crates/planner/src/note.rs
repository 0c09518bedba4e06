//! Defines the notes that a run leaves on the hosts, so that any later run, from any machine, can finish or respect its
//! work.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::disk::Position;
use crate::member::{ClusterId, MemberId};

const FORMAT: u32 = 1;

/// A record on a host of a change that is under way or was made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "note", rename_all = "kebab-case")]
pub enum Note {
    /// This host is on its way into the cluster.
    Joining,
    /// quorate stopped etcd here, and these units stopped with it.
    Paused {
        units: Vec<String>,
    },
    /// `add --as gateway` made this host a gateway, so it stays one although the inventory gives it no role.
    Gateway,
    /// The operator took the guard off, so no other command puts it back.
    Unguarded,
    Founding {
        token: String,
    },
    Restoring {
        hosts: Vec<String>,
    },
    Left(Departure),
    Rebuilt(Rebuild),
}

/// The record of a removed member. A member ID is never reused, so the record never goes stale.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Departure {
    pub member: MemberId,
    pub name: String,
    pub host: Option<String>,
    /// The operator took it out on purpose, so recovery does not bring its host back.
    pub retired: bool,
}

/// The record of a rebuild with `--force-new-cluster`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rebuild {
    pub cluster: ClusterId,
    pub survivor: MemberId,
    /// The last index that the rebuilt cluster's raft log shares with the old one.
    pub index: u64,
    /// Every other member, with the end of its log if its disk was read.
    pub evicted: BTreeMap<MemberId, Option<Position>>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    #[serde(flatten)]
    note: Note,
}

impl Note {
    pub fn file_name(&self) -> String {
        match self {
            Self::Joining => "joining.json".to_owned(),
            Self::Paused { .. } => "paused.json".to_owned(),
            Self::Gateway => "gateway.json".to_owned(),
            Self::Unguarded => "unguarded.json".to_owned(),
            Self::Founding { .. } => "founding.json".to_owned(),
            Self::Restoring { .. } => "restoring.json".to_owned(),
            Self::Left(departure) => format!("left-{}.json", departure.member),
            Self::Rebuilt(rebuild) => format!("rebuilt-{}-{}.json", rebuild.survivor, rebuild.index),
        }
    }

    /// Whether it is about the cluster's past, which every member keeps, and not about one host.
    pub fn is_shared(&self) -> bool {
        matches!(self, Self::Left(_) | Self::Rebuilt(_))
    }

    pub fn to_line(&self) -> String {
        serde_json::json!(Stored { format: FORMAT, note: self.clone() }).to_string()
    }

    pub fn from_line(line: &str) -> Result<Self, String> {
        match serde_json::from_str(line).map_err(|cause| cause.to_string())? {
            Stored { format: FORMAT, note } => Ok(note),
            Stored { format, .. } => Err(format!("it is in format {format}, from a newer quorate")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_stays_readable() {
        let lines = [
            r#"{"format":1,"note":"joining"}"#,
            r#"{"format":1,"note":"gateway"}"#,
            r#"{"format":1,"note":"unguarded"}"#,
            r#"{"format":1,"note":"paused","units":["calico.service"]}"#,
            r#"{"format":1,"note":"founding","token":"quorate-01"}"#,
            r#"{"format":1,"note":"restoring","hosts":["a"]}"#,
            r#"{"format":1,"note":"left","member":"ffffffffffffffff","name":"a","host":null,"retired":true}"#,
            r#"{"format":1,"note":"rebuilt","cluster":"c","survivor":"a","index":9,"evicted":{"b":{"term":2,"index":8},"d":null}}"#,
        ];
        for line in lines {
            assert_eq!(Note::from_line(line).unwrap().to_line(), line);
        }
        assert!(Note::from_line(r#"{"format":2,"note":"joining"}"#).unwrap_err().contains("newer"));
    }
}
