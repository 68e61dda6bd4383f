//! An RPC server in this process.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use llama_hip::{Device, ModelOptions, RpcAuth, RpcServer, gpus, remote_devices_with};
use tests::Synthetic;

use crate::support::{in_child, message, on_cpu};

const BUDGET: u64 = 512 << 20;

fn key() -> RpcAuth {
    RpcAuth::Key("the key of this test".into())
}

/// It runs until the process ends.
fn start_server() -> String {
    let server = RpcServer::new().device(Device::Cpu).threads(1).auth(key());
    let server = server.cache_size(0).memory_budget(BUDGET);
    let (sender, listening) = mpsc::channel();
    thread::spawn(move || server.serve("127.0.0.1:0", |address| sender.send(address).unwrap()));
    listening.recv().unwrap().to_string()
}

pub fn on_new_server() -> ModelOptions {
    on_cpu().rpc([start_server()]).rpc_auth(key())
}

#[test]
fn servers_that_wait_for_a_client_or_for_its_request_let_the_gpus_be_listed() {
    in_child(|| {
        start_server();
        let _idle = on_new_server().load(Synthetic::llama().file()).unwrap();
        let (sender, listed) = mpsc::channel();
        thread::spawn(move || sender.send(gpus().is_ok()));
        assert_eq!(listed.recv_timeout(Duration::from_secs(120)), Ok(true));
    });
}

#[test]
fn a_connection_in_use_is_shared_only_with_the_same_key() {
    let address = start_server();
    let options = on_cpu().rpc([&address]).rpc_auth(key());
    let model = options.load(Synthetic::llama().file()).unwrap();
    let devices = remote_devices_with(&address, &key()).unwrap();
    assert_eq!(devices[0].memory_free, BUDGET);

    let other = RpcAuth::Key("another key altogether".into());
    assert!(message(remote_devices_with(&address, &other)).contains("refuses the key"));
    assert!(message(remote_devices_with(&address, &RpcAuth::Off)).contains("needs a key"));
    model.session().unwrap().logits("abc").unwrap();
}
