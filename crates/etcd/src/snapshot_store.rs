//! The places away from the hosts that hold snapshots: a folder on the operator's machine, or a prefix in an S3 bucket.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use itertools::Itertools;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::buffered::BufWriter;
use object_store::path::Path as Key;
use object_store::{ClientConfigKey, ObjectStore, ObjectStoreExt, RetryConfig};
use quorate_base::error::{Error, Result};
use quorate_planner::observation::StoredFile;
use quorate_planner::plan::Snapshot;
use tokio::io::AsyncWriteExt;
use tokio_util::io::InspectReader;

use crate::snapshot_file::{self, V2_ENDING, v2_path};

const SCHEME: &str = "s3://";
/// object_store would retry for three minutes, which is long to learn of a mistyped endpoint.
const RETRIES: usize = 3;
/// Its default of 30 s covers the whole of a download.
const LONGEST_REQUEST: &str = "1h";

pub enum Store {
    Folder(PathBuf),
    Bucket(Bucket),
}

/// An `s3://` URL, with the credentials and the endpoint that the `AWS_*` variables give.
pub struct Bucket {
    url: String,
    /// The URL up to the key.
    root: String,
    client: Arc<AmazonS3>,
}

/// The name that `snapshot save` gives a snapshot in a folder. Only files with such a name are ever rotated.
pub fn new_name(stamp: &str) -> String {
    format!("etcd-{stamp}.db")
}

/// A copy has a new modification time, so the time in the name is the better one.
fn time_in_name(path: &str) -> Option<Timestamp> {
    let time = DateTime::strptime("etcd-%Y%m%dT%H%M%SZ.db", path.rsplit('/').next()?).ok()?;
    TimeZone::UTC.to_timestamp(time).ok()
}

pub fn as_url(place: &Path) -> Option<&str> {
    place.to_str().filter(|text| text.starts_with(SCHEME))
}

impl Store {
    pub fn open(place: &Path) -> Result<Self> {
        as_url(place).map_or_else(|| Ok(Self::Folder(place.to_owned())), |url| Bucket::open(url).map(Self::Bucket))
    }

    /// The files directly in it that end in `.db`, oldest first.
    pub async fn list(&self) -> Result<Vec<StoredFile>> {
        let files = match self {
            Self::Folder(folder) => {
                list_folder(folder).map_err(|cause| Error::input(cause).within(folder.display()))?
            }
            Self::Bucket(bucket) => bucket.list().await?,
        };
        let snapshots = files.into_iter().filter(|file| file.path.ends_with(".db"));
        let dated = snapshots.map(|file| StoredFile { time: time_in_name(&file.path).unwrap_or(file.time), ..file });
        Ok(dated.sorted_by_key(|file| file.time).collect())
    }

    /// Reads a snapshot whole. One in a bucket is copied to `scratch` first.
    pub async fn verify(&self, path: &str, scratch: &Path) -> Result<Snapshot> {
        match self {
            Self::Folder(_) => snapshot_file::verify(Path::new(path)),
            Self::Bucket(bucket) => bucket.fetch(path, scratch).await,
        }
    }

    /// Leaves `keep` snapshots, among them `newest` whatever the clocks said of the others. Returns how many went.
    pub async fn rotate(&self, keep: u32, newest: &str) -> Result<usize> {
        let own =
            self.list().await?.into_iter().filter(|file| time_in_name(&file.path).is_some() && file.path != newest);
        let doomed = own.rev().skip(keep.saturating_sub(1) as usize).collect_vec();
        // The snapshot goes first, so that none is ever left without its v2 keys.
        for path in doomed.iter().flat_map(|file| [file.path.clone(), format!("{}{V2_ENDING}", file.path)]) {
            match self {
                Self::Folder(_) if !Path::new(&path).exists() => {}
                Self::Folder(_) => std::fs::remove_file(&path).map_err(|cause| Error::failed(cause).within(&path))?,
                Self::Bucket(bucket) => bucket.delete(&path).await?,
            }
        }
        Ok(doomed.len())
    }
}

fn list_folder(folder: &Path) -> std::io::Result<Vec<StoredFile>> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        let path = entry?.path();
        let Some(found) = path.metadata().ok().filter(std::fs::Metadata::is_file) else { continue };
        let time = Timestamp::try_from(found.modified()?).unwrap_or_default();
        files.push(StoredFile { path: path.display().to_string(), size: found.len(), time });
    }
    Ok(files)
}

impl Bucket {
    pub fn open(url: &str) -> Result<Self> {
        let name = url.trim_start_matches(SCHEME).split('/').next().filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| Error::input(format!("{url} names no bucket")))?;
        // This fails only if it has been done already.
        #[expect(deprecated, reason = "ring lacks only post-quantum key exchange")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let retry =
            RetryConfig { max_retries: RETRIES, retry_timeout: Duration::from_secs(60), ..RetryConfig::default() };
        let builder = AmazonS3Builder::from_env().with_bucket_name(name).with_retry(retry);
        let builder = builder
            .with_config(object_store::aws::AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), LONGEST_REQUEST);
        let client = Arc::new(builder.build().map_err(|cause| unusable(url, cause))?);
        Ok(Self { url: url.to_owned(), root: format!("{SCHEME}{name}/"), client })
    }

    fn key(&self, url: &str) -> Result<Key> {
        Key::parse(url.strip_prefix(&self.root).unwrap_or_default()).map_err(|cause| Error::input(cause).within(url))
    }

    pub async fn has(&self, url: &str) -> Result<bool> {
        match self.client.head(&self.key(url)?).await {
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            found => found.map(|_| true).map_err(|cause| unusable(url, cause)),
        }
    }

    async fn list(&self) -> Result<Vec<StoredFile>> {
        let listed = self.client.list_with_delimiter(Some(&self.key(&self.url)?)).await;
        let objects = listed.map_err(|cause| unusable(&self.url, cause))?.objects.into_iter();
        let file = |object: object_store::ObjectMeta| StoredFile {
            path: format!("{}{}", self.root, object.location),
            size: object.size,
            time: Timestamp::from_second(object.last_modified.timestamp()).unwrap_or_default(),
        };
        Ok(objects.map(file).collect())
    }

    /// Uploads a snapshot, and the export of v2 keys that lies beside it. An object appears whole or not at all.
    pub async fn put(&self, file: &Path, url: &str, progress: impl Fn(u64, u64)) -> Result<()> {
        let (export, export_url) = (v2_path(file), format!("{url}{V2_ENDING}"));
        if export.exists() {
            self.put_one(&export, &export_url, &progress).await?;
        }
        self.put_one(file, url, &progress).await?;
        // An older export must not be mistaken for this snapshot's.
        if !export.exists() && self.has(&export_url).await? { self.delete(&export_url).await } else { Ok(()) }
    }

    async fn put_one(&self, file: &Path, url: &str, progress: &impl Fn(u64, u64)) -> Result<()> {
        let mut object = BufWriter::new(self.client.clone(), self.key(url)?);
        let sent = async {
            let opened = tokio::fs::File::open(file).await?;
            let (total, mut done) = (opened.metadata().await?.len(), 0);
            let mut watched =
                InspectReader::new(tokio::io::BufReader::with_capacity(1 << 20, opened), |chunk: &[u8]| {
                    done += chunk.len() as u64;
                    progress(done, total);
                });
            tokio::io::copy(&mut watched, &mut object).await?;
            object.shutdown().await
        };
        sent.await.map_err(|cause| Error::failed(format!("cannot write {url}: {cause}")))
    }

    pub async fn fetch(&self, url: &str, scratch: &Path) -> Result<Snapshot> {
        let (file, export_url) = (scratch.join("snapshot.db"), format!("{url}{V2_ENDING}"));
        self.get(url, &file).await?;
        if self.has(&export_url).await? {
            self.get(&export_url, &v2_path(&file)).await?;
        }
        snapshot_file::verify_copy(&file, url)
    }

    async fn get(&self, url: &str, file: &Path) -> Result<()> {
        let unwritable = |cause| Error::failed(format!("cannot write {}: {cause}", file.display()));
        let mut stream = self.client.get(&self.key(url)?).await.map_err(|cause| unusable(url, cause))?.into_stream();
        let mut copy = tokio::fs::File::create(file).await.map_err(unwritable)?;
        while let Some(chunk) = stream.try_next().await.map_err(|cause| unusable(url, cause))? {
            copy.write_all(&chunk).await.map_err(unwritable)?;
        }
        copy.flush().await.map_err(unwritable)
    }

    async fn delete(&self, url: &str) -> Result<()> {
        match self.client.delete(&self.key(url)?).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(cause) => Err(unusable(url, cause)),
        }
    }
}

fn unusable(url: &str, cause: object_store::Error) -> Error {
    let is_missing = matches!(cause, object_store::Error::NotFound { .. });
    if is_missing { Error::input(cause) } else { Error::refused(cause) }.within(url).hint(
        "check the URL, and AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION; another server than Amazon's also \
         needs AWS_ENDPOINT_URL, and AWS_ALLOW_HTTP=true if it has no TLS",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn rotation_takes_only_its_own_files_and_never_the_new_one() {
        let folder = tempfile::tempdir().unwrap();
        let names = ["etcd-20260101T000000Z.db", "etcd-20260102T000000Z.db", "etcd-20260103T000000Z.db"];
        for name in names.into_iter().chain(["etcd-20260102T000000Z.db.v2.json", "etcd-mine.db", "notes"]) {
            std::fs::write(folder.path().join(name), "").unwrap();
        }
        let newest = folder.path().join(names[0]).display().to_string();
        assert_eq!(Store::Folder(folder.path().into()).rotate(2, &newest).await.unwrap(), 1);
        let left = list_folder(folder.path()).unwrap();
        assert_eq!(
            left.iter().map(StoredFile::name).sorted().collect_vec(),
            [names[0], names[2], "etcd-mine.db", "notes"]
        );
    }
}
