//! The thread that talks to a worker, so that the program needs no runtime of its own.

use std::sync::Arc;
use std::thread::JoinHandle;

use serde_json::Value;
use tokio::runtime::{Builder, Handle};

use super::calls::{Generation, Outcome, PendingCall};
use super::restarter::Restarter;
use crate::engine::{Executor, Place, Submitted, Task};
use crate::model::{Method, Proxy};
use crate::native::Teardown;
use crate::worker::direct::Call;
use crate::worker::wire::encode;
use crate::{Cancel, Error, Result};

#[derive(Clone)]
pub(super) struct Connection {
    runtime: Handle,
    restarter: Arc<Restarter>,
}

/// Dropping it ends the worker, and waits for that.
pub(super) struct ConnectionThread {
    pub(super) connection: Connection,
    thread: Option<JoinHandle<()>>,
}

impl ConnectionThread {
    /// On Linux a worker is killed when the thread that started it ends, and this one outlasts each.
    pub(super) fn spawn(restarter: Restarter) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build();
        let (runtime, restarter) = (runtime.map_err(Error::no_thread)?, Arc::new(restarter));
        let connection = Connection {
            runtime: runtime.handle().clone(),
            restarter: Arc::clone(&restarter),
        };
        let thread = std::thread::Builder::new().name("llama-hip supervisor".into());
        let thread = thread.spawn(move || runtime.block_on(restarter.finished()));
        Ok(Self {
            connection,
            thread: Some(thread.map_err(Error::no_thread)?),
        })
    }
}

impl Drop for ConnectionThread {
    fn drop(&mut self) {
        self.connection.restarter.shut_down();
        // `on_stage` runs on that thread, and may unload the model.
        let is_other = |it: &JoinHandle<()>| it.thread().id() != std::thread::current().id();
        _ = self.thread.take().filter(is_other).map(JoinHandle::join);
    }
}

impl Connection {
    fn call(
        &self,
        call: &Call,
        cancel: &Cancel,
        generation: Option<Generation>,
    ) -> Result<Outcome> {
        let (outcome, awaited) = flume::bounded(1);
        let pending = PendingCall {
            payload: encode(call),
            cancel: cancel.clone(),
            outcome: Some(outcome),
            generation,
        };
        let restarter = Arc::clone(&self.restarter);
        self.runtime
            .spawn(async move { pending.run(&restarter).await });
        // Only the end of the runtime drops a call that has no outcome.
        awaited.recv().unwrap_or(Err(Error::Unloaded))
    }

    /// As JSON.
    pub(super) fn result(&self, call: &Call, cancel: &Cancel) -> Result<String> {
        match self.call(call, cancel, None)? {
            Outcome::Result(result) => Ok(result),
            Outcome::Queued(_) => Err(Error::internal("the worker gave no result")),
        }
    }
}

/// A model's end of the connection, which keeps the worker.
pub(super) struct ModelProxy(pub(super) Teardown<ConnectionThread>);

impl Proxy for ModelProxy {
    fn forward(&self, method: Method, arguments: Value, cancel: &Cancel) -> Result<String> {
        self.0
            .connection
            .result(&Call::Method(method, arguments), cancel)
    }

    fn shut_down(&self) {
        self.0.connection.restarter.shut_down();
    }

    fn mark_async(&self) {
        self.0.mark_async();
    }
}

impl Executor for Connection {
    fn submit(&self, task: Task, cancel: &Cancel, place: Place) -> Result<Submitted> {
        // Here, since JSON cannot carry a number that is out of range.
        task.options.validate()?;
        let ((events, received), (queued, is_queued)) = (flume::unbounded(), flume::bounded(0));
        let generation = Generation {
            events,
            queued: Some(queued),
            place,
        };
        match self.call(&Call::Generate(task.into()), cancel, Some(generation))? {
            Outcome::Queued(prepared) => Ok(Submitted {
                events: received,
                queued: is_queued,
                prepared,
            }),
            Outcome::Result(_) => Err(Error::internal("the worker queued nothing")),
        }
    }

    fn is_running(&self) -> bool {
        !self.restarter.is_shut_down()
    }

    fn process_id(&self) -> Option<u32> {
        self.restarter.running()?.process_id
    }
}
