//! What a revision of a repository holds.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use ureq::http::HeaderValue;

use super::client::{Client, FILE_LIST};
use crate::SourceError;
use crate::store::Reporter;

/// The hub lists a thousand files to a page.
const MAX_PAGES: usize = 100;

pub(super) struct Listing {
    pub commit: String,
    pub files: BTreeMap<String, RemoteFile>,
}

#[derive(Clone)]
pub(super) struct RemoteFile {
    pub path: String,
    pub size: u64,
    /// The SHA-256 of a large file, or Git's SHA-1 of a small one.
    pub checksum: String,
}

impl RemoteFile {
    /// Whether `path` holds the whole of it.
    pub fn is_at(&self, path: &Path) -> bool {
        path.metadata().is_ok_and(|file| file.len() == self.size)
    }
}

#[derive(Deserialize)]
struct Revision {
    sha: String,
}

#[derive(Deserialize)]
struct TreeEntry {
    r#type: String,
    path: String,
    oid: String,
    #[serde(default)]
    size: u64,
    lfs: Option<LargeFile>,
}

#[derive(Deserialize)]
struct LargeFile {
    oid: String,
    size: u64,
}

impl Listing {
    pub fn get(
        client: &Client,
        revision: Option<&str>,
        reporter: &mut Reporter<'_>,
    ) -> Result<Self, SourceError> {
        let revision = revision.unwrap_or("main").replace('/', "%2F");
        let (Revision { sha: commit }, _) =
            client.api(&format!("revision/{revision}"), reporter)?;
        if !is_hex(&commit, 40) {
            return Err(client.failure(FILE_LIST, "the answer names no commit"));
        }
        let files = match files_at(client, &commit, reporter) {
            // Some mirrors list only branches. Should the branch have moved, the checksums tell.
            Err(SourceError::RepositoryUnavailable { status: 404, .. }) => {
                files_at(client, &revision, reporter)
            }
            listed => listed,
        }?;
        Ok(Self { commit, files })
    }
}

fn files_at(
    client: &Client,
    revision: &str,
    reporter: &mut Reporter<'_>,
) -> Result<BTreeMap<String, RemoteFile>, SourceError> {
    let mut files = BTreeMap::new();
    let mut query = "recursive=true".to_owned();
    for _ in 0..MAX_PAGES {
        let (entries, links) =
            client.api::<Vec<TreeEntry>>(&format!("tree/{revision}?{query}"), reporter)?;
        for entry in entries {
            if entry.r#type == "file" && is_safe_path(&entry.path) {
                files.insert(entry.path.clone(), remote_file(client, entry)?);
            }
        }
        match links.as_ref().and_then(next_page) {
            Some(next) => query = next,
            None => return Ok(files),
        }
    }
    Err(client.failure(FILE_LIST, format!("it runs past {MAX_PAGES} pages")))
}

fn remote_file(client: &Client, entry: TreeEntry) -> Result<RemoteFile, SourceError> {
    let (checksum, size, digits) = entry
        .lfs
        .map_or((entry.oid, entry.size, 40), |lfs| (lfs.oid, lfs.size, 64));
    match is_hex(&checksum, digits) {
        true => Ok(RemoteFile {
            path: entry.path,
            size,
            checksum,
        }),
        // A gated repository shows strangers its files, with the checksums starred out.
        false if checksum.starts_with('*') => Err(client.unavailable(403)),
        false => Err(client.failure(FILE_LIST, format!("{:?} has no valid checksum", entry.path))),
    }
}

/// Only the query of the `Link` header: a mirror's links can point at another host.
fn next_page(links: &HeaderValue) -> Option<String> {
    let links = links.to_str().ok()?;
    let link = links
        .split(',')
        .find(|link| link.contains("rel=\"next\""))?;
    Some(link.split_once('?')?.1.split_once('>')?.0.to_owned())
}

fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits
        && text
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// Whether the path stays inside the snapshot on every operating system.
fn is_safe_path(path: &str) -> bool {
    !path.contains(|c: char| c == '\\' || c == ':' || c.is_control())
        && path
            .split('/')
            .all(|segment| !segment.trim_matches(['.', ' ']).is_empty())
}
