//! A blocked socket cannot be interrupted, so it is read on a thread that the caller can walk away
//! from. That thread touches no file, and ends with its next read or the client's timeout.

use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use crate::SourceError;
use crate::store::POLL;

/// How many items the thread may be ahead.
const QUEUE: usize = 16;

pub(super) struct Background<T>(Receiver<io::Result<T>>);

impl<T: Send + 'static> Background<T> {
    /// Starts to draw the items on a thread.
    pub fn new(mut items: impl Iterator<Item = io::Result<T>> + Send + 'static) -> Self {
        let (sender, receiver) = mpsc::sync_channel(QUEUE);
        let failures = sender.clone();
        let thread = thread::Builder::new().name("llama-hip-hub".into());
        if let Err(error) = thread.spawn(move || items.try_for_each(|item| sender.send(item).ok()))
        {
            let _ = failures.send(Err(error));
        }
        Self(receiver)
    }

    pub fn once(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> Self {
        Self::new(std::iter::once_with(work))
    }

    /// The next item. Until it comes, `waiting` is called often, and its error ends the wait.
    pub fn receive(
        &self,
        mut waiting: impl FnMut() -> Result<(), SourceError>,
    ) -> Result<io::Result<T>, SourceError> {
        loop {
            match self.0.recv_timeout(POLL) {
                Ok(item) => return Ok(item),
                Err(RecvTimeoutError::Timeout) => waiting()?,
                Err(RecvTimeoutError::Disconnected) => {
                    return Ok(Err(io::Error::other("the answer ended")));
                }
            }
        }
    }
}

/// Sleeps, and calls `waiting` as [`Background::receive`] does, at least once.
pub(super) fn pause(
    length: Duration,
    mut waiting: impl FnMut() -> Result<(), SourceError>,
) -> Result<(), SourceError> {
    let started = Instant::now();
    loop {
        waiting()?;
        match length.checked_sub(started.elapsed()) {
            Some(left) => thread::sleep(left.min(POLL)),
            None => return Ok(()),
        }
    }
}
