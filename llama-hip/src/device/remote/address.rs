//! A server's address, as people type it.

use std::net::{SocketAddr, SocketAddrV4, ToSocketAddrs};
use std::sync::mpsc;
use std::time::Duration;

use ggml_hip_layout::variable::unquote;

use crate::{Error, Result};

/// Upstream's.
const DEFAULT_PORT: u16 = 50052;
const LOOKUP_TIME: Duration = Duration::from_secs(5);

/// `HOST[:PORT]`
pub(super) fn parse(typed: &str) -> Result<(&str, u16)> {
    let text = unquote(typed).trim_end_matches('/');
    let text = text.split_once("://").map_or(text, |(_, rest)| rest);
    let (host, port) = match text.split_once(':') {
        Some((host, port)) => (host.trim(), port.trim().parse().ok()),
        None => (text, Some(DEFAULT_PORT)),
    };
    let is_name = !host.is_empty()
        && host
            .chars()
            .all(|it| it.is_alphanumeric() || "-._".contains(it));
    port.filter(|_| is_name)
        .map(|port| (host, port))
        .ok_or_else(|| {
            let fix = "write HOST:PORT, with a name or an IPv4 address; ggml cannot use IPv6";
            Error::invalid("an RPC address", format!("{typed:?} cannot be read"), fix)
        })
}

pub(super) fn resolve(typed: &str) -> Result<SocketAddrV4> {
    let (host, port) = parse(typed)?;
    let (host, (answer, answered)) = (host.to_owned(), mpsc::channel());
    // The system's lookup has no time limit.
    let look_up = move || answer.send((host, port).to_socket_addrs());
    std::thread::Builder::new()
        .spawn(look_up)
        .map_err(Error::no_thread)?;
    let found = answered
        .recv_timeout(LOOKUP_TIME)
        .into_iter()
        .flatten()
        .flatten();
    let mut found = found.filter_map(|address| match address {
        SocketAddr::V4(address) => Some(address),
        SocketAddr::V6(_) => None,
    });
    let fix = "check the name, or give the machine's address";
    found
        .next()
        .ok_or_else(|| Error::remote(typed, "no IPv4 address is known for it", fix))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn an_address_is_the_same_however_it_is_dressed(host in "[a-zA-Z0-9.-]{1,12}", port: u16, dress in 0..5usize) {
            let typed = ["@", " @ ", "\"@\"", "tcp://@/", "@\r\n"][dress].replace('@', &format!("{host}:{port}"));
            prop_assert_eq!(parse(&typed).unwrap(), (&*host, port));
        }

        #[test]
        fn any_text_is_read_or_refused_with_a_fix(text in ".{0,20}") {
            prop_assert!(parse(&text).map_or_else(|error| error.fix().is_some(), |(host, _)| text.contains(host)));
        }
    }

    #[test]
    fn a_port_may_be_left_out_and_ipv6_is_refused() {
        assert_eq!(parse("box").unwrap(), ("box", DEFAULT_PORT));
        assert!(
            ["[::1]:80", "::1", "a:b", "a:70000", ":1", ""]
                .iter()
                .all(|text| parse(text).is_err())
        );
    }
}
