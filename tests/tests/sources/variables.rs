//! What takes a process of its own: variables, being killed, and sharing the caches.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use tests::HfModel;

use crate::assert_refused;
use crate::hub::{GGUF, hub};
use crate::hub_server::{Fault, Hub, MODEL};
use crate::probe::Probe;

fn client(hub: &Hub) -> Probe {
    let home = &hub.home.path();
    Probe::fetching(&[
        ("HF_ENDPOINT", &hub.url),
        ("HF_HOME", home),
        ("LLAMA_HIP_CACHE", home),
    ])
}

#[test]
fn the_hubs_variables_apply_as_people_type_them() {
    let hub = hub();
    hub.state().token = Some("hf_secret");
    let home = hub.home.path();
    let (endpoint, cache) = (
        format!("{}/ ", hub.url),
        format!("\"{}\"", home.join("hub").display()),
    );
    let mut probe = Probe::fetching(&[
        ("HF_ENDPOINT", &endpoint),
        ("HF_HUB_CACHE", &cache),
        ("HF_TOKEN", &"hf_secret\r\n"),
    ]);
    let path = probe.ask(MODEL).unwrap();
    assert!(Path::new(&path).starts_with(hub.folder()));

    hub.state().requests.clear();
    let mut probe = Probe::fetching(&[
        ("HF_ENDPOINT", &hub.url),
        ("HF_HOME", &home),
        ("HF_HUB_OFFLINE", &"True"),
    ]);
    assert_eq!(probe.ask(MODEL).unwrap(), path);
    assert!(hub.state().requests.is_empty());
}

#[test]
fn the_token_that_a_login_saved_is_used() {
    let hub = hub();
    hub.state().token = Some("hf_secret");
    assert_refused(client(&hub).ask(MODEL), "answered 401");
    fs::write(hub.home.path().join("token"), "\u{feff}hf_secret\r\n").unwrap();
    client(&hub).ask(MODEL).unwrap();
}

#[test]
fn the_hubs_older_variables_apply_too() {
    let hub = hub();
    hub.state().token = Some("hf_secret");
    let ask = |name: &str, value: &str| {
        Probe::fetching(&[
            ("HF_ENDPOINT", &hub.url),
            ("HF_HOME", &hub.home.path()),
            ("HUGGING_FACE_HUB_TOKEN", &"hf_secret"),
            (name, &value),
        ])
        .ask(MODEL)
    };
    assert_refused(ask("TRANSFORMERS_OFFLINE", "1"), "turned off");
    assert_refused(ask("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1"), "answered 401");
    assert_refused(ask("HF_TOKEN", "hf_other"), "answered 401");
    ask("HF_TOKEN", "").unwrap();
}

#[test]
fn a_proxy_is_used_unless_the_host_is_exempt() {
    let (hub, proxy) = (hub(), hub());
    let fetch = |exempt: &str| {
        let home = &hub.home.path();
        Probe::fetching(&[
            ("HF_ENDPOINT", &hub.url),
            ("HF_HOME", home),
            ("HTTP_PROXY", &proxy.url),
            ("NO_PROXY", &exempt),
        ])
        .ask(MODEL)
    };
    fetch("").unwrap();
    assert_eq!(
        format!("http://{}", proxy.state().requests[0].target),
        hub.url
    );
    assert!(hub.state().requests.is_empty());

    proxy.state().requests.clear();
    fetch("127.0.0.1").unwrap();
    assert!(proxy.state().requests.is_empty() && !hub.state().requests.is_empty());
}

#[test]
fn a_killed_download_is_resumed_by_the_process_that_waited_for_it() {
    let hub = hub();
    hub.state().faults.push_back(Fault::StallAfter(200_000));
    let (mut doomed, mut waiting) = (client(&hub), client(&hub));
    doomed.send(MODEL);
    let deadline = Instant::now() + Duration::from_secs(60);
    while hub.blobs().first().is_none_or(|(_, size)| *size < 200_000) {
        assert!(Instant::now() < deadline, "the download never started");
        thread::sleep(Duration::from_millis(10));
    }
    waiting.send(MODEL);
    assert!(!hub.has_snapshot());
    drop(doomed);

    assert!(fs::read(waiting.receive().unwrap().outcome.unwrap()).unwrap() == *GGUF);
    assert_eq!(
        hub.downloads()
            .iter()
            .map(|download| download.1)
            .collect::<Vec<_>>(),
        [0, 200_000]
    );
}

#[test]
fn processes_that_race_share_one_download_and_one_import() {
    let hf_model = HfModel::named("qwen2").unwrap();
    let hub = Hub::serving(hf_model.files.clone());
    let mut probes = [(); 4].map(|()| client(&hub));
    probes.iter_mut().for_each(|probe| probe.send(MODEL));
    let paths = probes.map(|mut probe| probe.receive().unwrap().outcome.unwrap());
    assert!(paths.iter().all(|path| *path == paths[0]));
    assert!(Path::new(&paths[0]).starts_with(hub.home.path().join("models").join("v1")));
    assert_eq!(hub.downloads().len(), hf_model.files.len());
}
