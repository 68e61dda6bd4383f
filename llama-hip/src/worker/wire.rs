//! How a supervisor and its worker talk. Both are one build of one program.

use std::io;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::sync::mpsc::UnboundedReceiver;

use super::config::{LoadLimits, WorkerConfig};
use super::error::RequestError;
use super::report::{MemoryUse, WorkerInfo};
use crate::FetchStage;

/// Set for a worker's process, so that its program knows to run as one.
pub const WORKER_VARIABLE: &str = "LLAMA_HIP_WORKER";
/// The `id` of a frame that holds a [`Notice`].
pub const NOTICE: u64 = 0;

/// All that a worker reads from its standard input, which no other process can.
#[derive(Serialize, Deserialize)]
pub struct Handshake {
    pub version: String,
    /// The worker dials this loopback port and says the secret. It listens on none.
    pub port: u16,
    pub secret: [u8; 32],
    pub config: WorkerConfig,
    pub limits: LoadLimits,
}

/// What a worker says of itself.
#[derive(Serialize, Deserialize)]
pub enum Notice {
    /// It is idle, or has made progress. A worker that hangs falls silent.
    Heartbeat(MemoryUse),
    /// A load's stage, its subject, and how much of it is done, of how much.
    Progress(FetchStage, String, u64, u64),
    Ready(Box<WorkerInfo>, MemoryUse),
    /// A dry run has found nothing against it.
    Loadable,
    /// It cannot load its model, or go on with it.
    Broken(RequestError),
}

/// A request or a report, as JSON. From the supervisor, an empty one that is the last cancels its
/// request, and any other empty one asks it to stop and give what it has.
pub struct Frame {
    pub id: u64,
    pub is_last: bool,
    pub payload: Bytes,
}

impl Frame {
    pub fn new(id: u64, is_last: bool, payload: Bytes) -> Self {
        Self {
            id,
            is_last,
            payload,
        }
    }

    pub async fn read(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Self> {
        let (id, is_last, length) = (
            from.read_u64().await?,
            from.read_u8().await?,
            from.read_u64().await?,
        );
        // Grown as it arrives, since a damaged worker can claim any length.
        let mut payload = Vec::with_capacity(length.min(1 << 16) as usize);
        if from.take(length).read_to_end(&mut payload).await? as u64 != length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(Self::new(id, is_last != 0, payload.into()))
    }
}

pub fn encode(message: &impl Serialize) -> Bytes {
    serde_json::to_vec(message)
        .expect("its maps have strings as keys")
        .into()
}

/// Writes frames until either side closes. Those of one batch of tokens leave together.
pub async fn send_all(
    mut frames: UnboundedReceiver<Frame>,
    to: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut to = BufWriter::new(to);
    while let Some(frame) = frames.recv().await {
        to.write_u64(frame.id).await?;
        to.write_u8(frame.is_last.into()).await?;
        to.write_u64(frame.payload.len() as u64).await?;
        to.write_all(&frame.payload).await?;
        if frames.is_empty() {
            to.flush().await?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_frame_arrives_whole_or_not_at_all(id: u64, is_last: bool, payload: Vec<u8>, cut: prop::sample::Index) {
            let ((frames, queue), mut bytes) = (tokio::sync::mpsc::unbounded_channel(), Vec::new());
            frames.send(Frame::new(id, is_last, payload.clone().into())).unwrap();
            drop(frames);
            send_all(queue, &mut bytes).now_or_never().unwrap().unwrap();
            let read = |mut bytes: &[u8]| Frame::read(&mut bytes).now_or_never().unwrap();
            let frame = read(&bytes).unwrap();
            prop_assert_eq!((frame.id, frame.is_last, &frame.payload[..]), (id, is_last, &payload[..]));
            prop_assert!(read(&bytes[..cut.index(bytes.len())]).is_err());
        }
    }
}
