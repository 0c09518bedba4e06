//! Reads the keys of a running member through its API.

use std::time::Duration;

use etcd_client::{GetOptions, GetResponse};
use quorate_planner::disk::{Api, Key, Keys, Stamp};
use quorate_planner::v2_export::V2Export;

use super::v2::{self, Node};
use super::{ApiError, Client};

/// Values run from bytes to megabytes, so the number of keys in a page follows the size of the last one.
const FIRST_PAGE_KEYS: i64 = 32;
const MOST_PAGE_KEYS: i64 = 16_384;
const WANTED_PAGE_BYTES: usize = 2 << 20;
const MOST_PAGE_BYTES: usize = 32 << 20;
const PAGE_TIMEOUT: Duration = Duration::from_secs(30);

impl Client {
    /// The v2 API lists nothing whose name starts with `_`, but answers when asked by name. This client's `keys` and
    /// `v2_export` ask for each hidden key in `known`, such as those that `disk::keys` found.
    pub fn with_hidden_keys(&self, known: &Keys) -> Self {
        let names = known.entries.keys().filter(|key| key.api == Api::V2).map(|key| String::from_utf8_lossy(&key.name));
        // Asking for a hidden directory lists everything in it, except names that are themselves hidden.
        let mut hidden: Vec<_> = names.filter_map(|name| v2::innermost_hidden(&name).map(str::to_owned)).collect();
        hidden.sort();
        hidden.dedup();
        Self { hidden_keys: hidden.into(), ..self.clone() }
    }

    /// What this member holds now, with or without quorum.
    pub async fn keys(&self) -> Result<Keys, ApiError> {
        let mut keys = self.v2_keys().await?;
        if self.serves_v3().await? {
            self.collect_v3(&mut keys).await?;
        }
        Ok(keys)
    }

    /// Empty if the v2 API is off.
    pub async fn v2_keys(&self) -> Result<Keys, ApiError> {
        let mut keys = Keys { complete: true, ..Keys::default() };
        let Some(nodes) = self.v2_nodes().await? else { return Ok(keys) };
        keys.v2_auth.enabled = self.v2_auth_enabled().await?;
        for node in nodes.into_iter().filter(|node| !node.dir) {
            keys.entries.insert(Key::v2(node.key), Stamp::new(node.value.as_bytes(), node.modified_index));
        }
        Ok(keys)
    }

    pub async fn v2_auth_enabled(&self) -> Result<bool, ApiError> {
        v2::cluster::auth_enabled(self.http()).await
    }

    /// The v2 keys, which a snapshot leaves out; `None` if the v2 API is off.
    pub async fn v2_export(&self) -> Result<Option<V2Export>, ApiError> {
        Ok(self.v2_nodes().await?.map(v2::export::export))
    }

    /// Writes every exported key and directory. It can be run again after an interruption.
    pub async fn v2_import(&self, export: &V2Export) -> Result<(), ApiError> {
        v2::export::import(export, || self.http()).await
    }

    async fn v2_nodes(&self) -> Result<Option<Vec<Node>>, ApiError> {
        v2::nodes(self.http(), &self.hidden_keys).await
    }

    async fn collect_v3(&self, keys: &mut Keys) -> Result<(), ApiError> {
        let (mut from, mut revision, mut limit) = (vec![0], 0, FIRST_PAGE_KEYS);
        loop {
            let Some(page) = self.page(&from, revision, limit).await? else {
                limit = (limit / 16).max(1);
                continue;
            };
            if revision == 0 {
                revision = page.header().map_or(0, |header| header.revision());
            }
            let pairs = page.kvs();
            keys.entries
                .extend(pairs.iter().map(|pair| (Key::v3(pair.key()), Stamp::new(pair.value(), pair.mod_revision()))));
            match pairs.last() {
                Some(last) if page.more() => from = [last.key(), &[0]].concat(),
                _ => return Ok(()),
            }
            if pairs.iter().map(|pair| pair.key().len() + pair.value().len()).sum::<usize>() < WANTED_PAGE_BYTES {
                limit = (limit * 4).min(MOST_PAGE_KEYS);
            }
        }
    }

    /// `None` if that many keys are too large to take at once.
    async fn page(&self, from: &[u8], revision: i64, limit: i64) -> Result<Option<GetResponse>, ApiError> {
        let read = |etcd: etcd_client::Client| async move {
            let options =
                GetOptions::new().with_from_key().with_serializable().with_revision(revision).with_limit(limit);
            etcd.kv_client().max_decoding_message_size(MOST_PAGE_BYTES).get(from, Some(options)).await
        };
        // The first page is small, so it gets the usual time-out, and a member that does not answer is noticed early.
        let timeout = if revision == 0 { self.timeout } else { self.timeout.max(PAGE_TIMEOUT) };
        match self.grpc.call(timeout, read).await {
            Err(ApiError::TooLarge) if limit > 1 => Ok(None),
            outcome => outcome.map(Some),
        }
    }
}
