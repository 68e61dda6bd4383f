//! A Cargo registry on loopback, with a release's crates and those that they depend on.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use ggml_hip_build::tree;
use ggml_hip_layout::files;
use serde_json::{Value, json};

use crate::util;

/// By the last part of the address.
type Files = BTreeMap<String, Vec<u8>>;

/// It serves until the process ends.
pub struct Registry {
    address: String,
    files: Arc<Mutex<Files>>,
}

impl Registry {
    /// `archives` holds the crates of `workspace`. The others come from Cargo's downloads.
    pub fn start(workspace: &Path, archives: &Path) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let address = format!("http://{}", listener.local_addr()?);
        let config = json!({ "dl": format!("{address}/{{crate}}-{{version}}.crate") });
        let mut served = Files::from([("config.json".into(), config.to_string().into())]);

        let packages = util::packages(workspace)?;
        let downloads = files::list(&util::cargo_home()?.join("registry/cache"));
        for package in packages.iter().filter(|it| it["publish"].is_null()) {
            let field = |name| package[name].as_str().unwrap_or_default();
            let name = format!("{}-{}.crate", field("name"), field("version"));
            let mut folders = [archives]
                .into_iter()
                .chain(downloads.iter().map(|it| &**it));
            let archive = folders.find_map(|folder| fs::read(folder.join(&name)).ok());
            let archive = archive.with_context(|| format!("there is no {name}"))?;
            let lines = served.entry(field("name").to_lowercase()).or_default();
            writeln!(lines, "{}", index_line(package, &archive))?;
            served.insert(name, archive);
        }

        let files = Arc::new(Mutex::new(served));
        let shared = Arc::clone(&files);
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let _ = answer(client, &shared);
            }
        });
        Ok(Self { address, files })
    }

    /// Cargo's configuration for using it in place of crates.io.
    pub fn config(&self) -> String {
        format!(
            "[source.crates-io]\nreplace-with = \"loopback\"\n\n\
             [source.loopback]\nregistry = \"sparse+{}/\"\n",
            self.address
        )
    }

    /// Serves another archive as `name`, or none, and returns the one before.
    pub fn replace(&self, name: &str, archive: Option<Vec<u8>>) -> Option<Vec<u8>> {
        let mut files = lock(&self.files);
        let before = files.remove(name);
        files.extend(archive.map(|archive| (name.to_owned(), archive)));
        before
    }
}

fn lock(files: &Mutex<Files>) -> MutexGuard<'_, Files> {
    files.lock().unwrap_or_else(PoisonError::into_inner)
}

/// From a package as `cargo metadata` describes it.
fn index_line(package: &Value, archive: &[u8]) -> Value {
    let dependencies = package["dependencies"].as_array().into_iter().flatten();
    let dependencies = dependencies.map(|it| {
        json!({
            "name": if it["rename"].is_null() { &it["name"] } else { &it["rename"] },
            "package": it["name"],
            "req": it["req"],
            "features": it["features"],
            "optional": it["optional"],
            "default_features": it["uses_default_features"],
            "target": it["target"],
            "kind": it["kind"].as_str().unwrap_or("normal"),
        })
    });
    json!({
        "name": package["name"],
        "vers": package["version"],
        "deps": Vec::from_iter(dependencies),
        "features": package["features"],
        "links": package["links"],
        "cksum": tree::sha256(archive),
    })
}

fn answer(mut client: TcpStream, files: &Mutex<Files>) -> std::io::Result<()> {
    let lines = BufReader::new(&client).lines().map_while(Result::ok);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    let path = head.first().and_then(|line| line.split(' ').nth(1));
    let name = path.and_then(|path| path.rsplit('/').next());
    let (status, body) = match name.and_then(|name| lock(files).get(name).cloned()) {
        Some(body) => ("200 OK", body),
        None => ("404 Not Found", Vec::new()),
    };
    let length = body.len();
    let head =
        format!("HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n");
    client.write_all(&[head.as_bytes(), &body].concat())
}
