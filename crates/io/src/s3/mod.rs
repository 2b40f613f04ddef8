//! Objects in S3, whose paths start with `s3://`. Only the modules that talk to it need the feature.

#[cfg(feature = "s3")]
mod client;
#[cfg(feature = "s3")]
mod credentials;
#[cfg(feature = "s3")]
mod errors;
#[cfg(feature = "s3")]
mod listing;
mod remote;
#[cfg(feature = "s3")]
mod settings;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aggrow_value::{Code, Result, ensure, error};
use bytes::Bytes;
#[cfg(feature = "s3")]
use client::connect;
pub use remote::{Remote, ahead};

use crate::input::Stamp;

const SCHEME: &str = "s3://";

/// Goes before a part of a listed key that is empty, `.` or `..`. As a path, `a//b` would otherwise equal `a/b`, and
/// one of the two objects would be lost. Such a key is an error only if it is read.
const ODD_PART: char = '\0';

/// Waits for bytes that are on their way. Dropping it stops them.
pub type Download = Box<dyn FnOnce() -> Result<Bytes> + Send>;

pub trait Bucket: Send + Sync {
    /// `None` if there is no such object.
    fn stamp(&self, key: &str) -> Result<Option<Stamp>>;

    /// Every object whose key starts so.
    fn list(&self, start: &str) -> Result<Vec<(String, Stamp)>>;

    /// It fails if the object no longer has that stamp.
    fn get(&self, key: &str, stamp: &Stamp, range: Range<u64>) -> Download;

    fn upload(&self, key: &str) -> Result<Box<dyn Upload>>;

    fn delete(&self, key: &str) -> Result<()>;
}

/// An object that appears when it is committed, and not at all if this is dropped.
pub trait Upload: Write + Send {
    fn commit(self: Box<Self>) -> io::Result<()>;
}

#[cfg(not(feature = "s3"))]
fn connect(_: &str) -> Result<Arc<dyn Bucket>> {
    Err(aggrow_value::Error::unsupported(
        "S3 without its Cargo feature \"s3\"",
    ))
}

pub fn is_url(path: &Path) -> bool {
    path.as_os_str()
        .as_encoded_bytes()
        .starts_with(SCHEME.as_bytes())
}

fn bucket_and_key(url: &Path) -> Result<(&str, &str)> {
    let rest = url.to_str().and_then(|text| text.strip_prefix(SCHEME));
    let rest = rest.ok_or_else(|| error!(Code::BAD_VALUE, "a path in S3 is UTF-8"))?;
    let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
    let is_name = bucket.starts_with(|first: char| first.is_ascii_alphanumeric())
        && bucket
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    ensure!(
        is_name,
        Code::BAD_VALUE,
        "what follows {SCHEME} is not the name of a bucket"
    );
    Ok((bucket, key))
}

pub fn locate(url: &Path) -> Result<(Arc<dyn Bucket>, &str)> {
    bucket_and_key(url).and_then(|(bucket, key)| Ok((connect(bucket)?, key)))
}

/// As the console of S3 and Hadoop write them.
fn is_folder_marker(key: &str, stamp: &Stamp) -> bool {
    key.ends_with('/') || (stamp.len == 0 && key.ends_with("_$folder$"))
}

fn path_of(bucket: &str, key: &str) -> PathBuf {
    let mut url = format!("{SCHEME}{bucket}");
    for part in key.split('/') {
        url.push('/');
        if matches!(part, "" | "." | "..") {
            url.push(ODD_PART);
        }
        url.push_str(part);
    }
    url.into()
}

/// The object at a path; or else those in that folder; or else those that could match it as a glob.
pub fn objects(url: &Path) -> Result<BTreeMap<PathBuf, Stamp>> {
    let (name, key) = bucket_and_key(url)?;
    let bucket = connect(name)?;
    let folder = key.trim_end_matches('/');
    // Keys may allow listing a folder, and not asking for an object of its name.
    let refusal = match (folder == key && !key.is_empty()).then(|| bucket.stamp(key)) {
        Some(Ok(Some(stamp))) if stamp.len > 0 => return Ok([(url.to_owned(), stamp)].into()),
        Some(Err(error)) if error.code() != Code::UNAUTHORIZED => return Err(error),
        other => other.transpose(),
    };
    let start = match key.find(['*', '?', '[']) {
        Some(wildcard) => key[..wildcard].to_owned(),
        None if folder.is_empty() => String::new(),
        None => format!("{folder}/"),
    };
    let listed = bucket
        .list(&start)?
        .into_iter()
        .filter(|(key, stamp)| !is_folder_marker(key, stamp))
        .map(|(key, stamp)| (path_of(name, &key), stamp));
    let mut objects: BTreeMap<PathBuf, Stamp> = listed.collect();
    // Some tools mark a folder with an empty object of the folder's own name.
    let pairs = objects.iter().zip(objects.keys().skip(1));
    let markers: Vec<PathBuf> = pairs
        .filter(|((path, stamp), next)| stamp.len == 0 && next.starts_with(path))
        .map(|((path, _), _)| path.clone())
        .collect();
    for marker in &markers {
        objects.remove(marker);
    }
    if objects.is_empty() {
        objects.extend(refusal?.flatten().map(|empty| (url.to_owned(), empty)));
    }
    Ok(objects)
}
