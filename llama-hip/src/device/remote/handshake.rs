//! The messages by which both ends prove that they know the key, before ggml gets their connection.
//!
//! ```text
//! client: HELLO, which is ggml's own first message
//! server: a Challenge, in the frame in which a server with no key answers with its version
//! client: a nonce, and its proof
//! server: its proof, or REFUSED; then TURN, once it has no other client
//! ```
//!
//! A proof is the HMAC-SHA-256 of its sender's role, the challenge and the client's nonce. The client's
//! comes first, so a stranger gets nothing to try keys against.

use std::io;

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use super::key::{Key, random};

/// The command, the length of what it offers, and that. Zeros ask for plain TCP.
pub(super) const HELLO: [u8; 33] = {
    let mut message = [0; 33];
    (message[0], message[1]) = (14, 24);
    message
};
pub(super) const REFUSED: Proof = [0; 32];
pub(super) const TURN: u8 = 1;
/// Stands where ggml has its version. The digit is that of these messages.
const TAG: [u8; 4] = *b"key1";

pub(super) type Nonce = [u8; 32];
pub(super) type Proof = [u8; 32];

#[derive(Clone, Copy)]
pub(super) enum Role {
    Client = 1,
    Server = 2,
}

/// What a server says of itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct ServerInfo {
    /// Of ggml's protocol.
    pub(super) version: [u8; 3],
    /// A GPU that it offers gets flash attention wrong.
    pub(super) forbids_flash_attention: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Challenge {
    pub(super) server: ServerInfo,
    nonce: Nonce,
}

impl Challenge {
    pub(super) fn new(server: ServerInfo) -> io::Result<Self> {
        random().map(|nonce| Self { server, nonce })
    }

    pub(super) fn parse(message: &[u8]) -> Option<Self> {
        let (&[major, minor, patch, flag], nonce) =
            message.strip_prefix(&TAG)?.split_first_chunk()?;
        let server = ServerInfo {
            version: [major, minor, patch],
            forbids_flash_attention: flag != 0,
        };
        let nonce = nonce.try_into().ok()?;
        Some(Self { server, nonce })
    }

    /// With its length before it.
    pub(super) fn frame(&self) -> Vec<u8> {
        let flag = [self.server.forbids_flash_attention.into()];
        let message = [&TAG[..], &self.server.version, &flag, &self.nonce].concat();
        [&(message.len() as u64).to_le_bytes()[..], &message].concat()
    }

    pub(super) fn prove(&self, key: &Key, role: Role, nonce: &[u8]) -> Proof {
        self.mac(key, role, nonce).finalize().into_bytes().into()
    }

    /// Compares in constant time.
    pub(super) fn is_proved(&self, key: &Key, role: Role, nonce: &[u8], proof: &[u8]) -> bool {
        self.mac(key, role, nonce).verify_slice(proof).is_ok()
    }

    fn mac(&self, key: &Key, role: Role, nonce: &[u8]) -> Hmac<Sha256> {
        let mac = Hmac::<Sha256>::new_from_slice(key.secret.as_bytes());
        let mac = mac.expect("HMAC takes a key of any length");
        (mac.chain_update([role as u8]).chain_update(self.frame())).chain_update(nonce)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn key(secret: &str) -> Key {
        Key {
            secret: secret.into(),
            origin: String::new(),
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_proof_holds_for_one_key_role_challenge_and_nonce(version: [u8; 3], forbids_flash_attention: bool, nonces: [Nonce; 3]) {
            let server = ServerInfo { version, forbids_flash_attention };
            let [challenge, later] = [0, 1].map(|index| Challenge { server, nonce: nonces[index] });
            let message = &challenge.frame()[8..];
            prop_assert_eq!(Challenge::parse(message), Some(challenge));
            prop_assert!((0..message.len()).all(|end| Challenge::parse(&message[..end]).is_none()));

            let (ours, nonce) = (key("ours"), &nonces[2]);
            let proof = challenge.prove(&ours, Role::Client, nonce);
            prop_assert!(challenge.is_proved(&ours, Role::Client, nonce, &proof));
            prop_assert!(!challenge.is_proved(&key("other"), Role::Client, nonce, &proof));
            prop_assert!(!challenge.is_proved(&ours, Role::Server, nonce, &proof));
            prop_assert!(!challenge.is_proved(&ours, Role::Client, &nonces[0], &proof));
            prop_assert!(!later.is_proved(&ours, Role::Client, nonce, &proof));
        }
    }
}
