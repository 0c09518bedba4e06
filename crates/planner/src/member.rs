//! Defines members, their IDs and their URLs.

use std::fmt::{self, Display};
use std::net::IpAddr;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Writes and reads a type through its text, since JSON numbers cannot hold 64 bits.
macro_rules! serialize_as_text {
    ($name:ident) => {
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
            }
        }
    };
}

macro_rules! hexadecimal_id {
    ($name:ident) => {
        /// One of etcd's 64-bit IDs, written in hexadecimal as etcdctl does.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u64);

        impl Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(formatter, "{:x}", self.0)
            }
        }

        impl FromStr for $name {
            type Err = std::num::ParseIntError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                u64::from_str_radix(text, 16).map(Self)
            }
        }

        serialize_as_text!($name);
    };
}

hexadecimal_id!(MemberId);
hexadecimal_id!(ClusterId);

/// One entry of the member list.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Member {
    pub id: MemberId,
    /// Empty until the member has started once.
    pub name: String,
    pub peer_urls: Vec<Url>,
    pub client_urls: Vec<Url>,
    pub is_learner: bool,
}

impl Member {
    pub fn has_started(&self) -> bool {
        !self.name.is_empty()
    }

    /// Whether it has ever been in a quorum. An initial member has a name before it ever runs, but no client URL until
    /// then.
    pub fn has_taken_part(&self) -> bool {
        !self.client_urls.is_empty()
    }
}

/// An etcd URL: `scheme://host:port`, with the host spelled as it was written, since etcd compares the text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Url {
    pub scheme: String,
    /// A name or an address, without the brackets of IPv6.
    pub host: String,
    pub port: u16,
}

impl Url {
    pub fn is_tls(&self) -> bool {
        matches!(self.scheme.as_str(), "https" | "unixs")
    }

    /// The host as an address, or `None` if it is a name.
    pub fn address(&self) -> Option<IpAddr> {
        self.host.parse().ok()
    }

    pub fn is_loopback(&self) -> bool {
        self.address().map_or(self.host == "localhost", |address| address.is_loopback())
    }

    pub fn with_host(&self, host: impl Display) -> Self {
        Self { host: host.to_string(), ..self.clone() }
    }

    /// Reads a comma-separated list, in which empty items count for nothing.
    pub fn list(text: &str) -> Result<Vec<Self>, String> {
        text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::parse).collect()
    }
}

impl FromStr for Url {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let malformed = || format!("{text:?} is not a URL of the form scheme://host:port");
        let (scheme, authority) = text.split_once("://").ok_or_else(malformed)?;
        let (host, port) = authority.trim_end_matches('/').rsplit_once(':').ok_or_else(malformed)?;
        let host = host.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')).unwrap_or(host);
        let port = port.parse().map_err(|_| malformed())?;
        Ok(Self { scheme: scheme.to_lowercase(), host: host.to_owned(), port })
    }
}

impl Display for Url {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scheme, host, port } = self;
        if host.contains(':') {
            write!(formatter, "{scheme}://[{host}]:{port}")
        } else {
            write!(formatter, "{scheme}://{host}:{port}")
        }
    }
}

serialize_as_text!(Url);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_keep_their_spelling() {
        for text in ["http://Control-01:2380", "https://[fd00::1]:2380", "https://10.0.0.1:443"] {
            assert_eq!(text.parse::<Url>().unwrap().to_string(), text);
        }
        assert_eq!(Url::list("http://a:1, http://b:2,").unwrap().len(), 2);
        assert!("http://a".parse::<Url>().is_err());
    }
}
