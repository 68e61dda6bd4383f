//! Joins the routes to the scheduler.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use axum::Router;
use llama_hip::Diagnostic;
use llama_hip::worker::{RequestError, blocking};
use tokio::net::TcpListener;

use crate::config::Config;
use crate::error::ApiError;
use crate::models::Models;
use crate::scheduler::Scheduler;
use crate::{http, routes};

/// Models behind HTTP. Their workers end with [`stop`](Self::stop), or else with the async runtime.
#[derive(Clone)]
pub struct Server {
    router: Router,
    scheduler: Arc<Scheduler>,
}

impl Server {
    /// An only model is loaded now, so that a server that cannot work does not start. It needs a Tokio runtime.
    pub async fn start(config: Config) -> Result<Self, Diagnostic> {
        validate(&config)?;
        let scheduler = Arc::new(Scheduler::new(&config)?);
        let (access, admitting) = (config.access.clone(), Arc::clone(&scheduler));
        let start = async {
            let list = move || Models::new(&config, Box::new(move |model| admitting.admit(model)));
            let models = blocking(|| Ok::<_, RequestError>(list())).await?;
            scheduler.start().await.map(|()| models)
        };
        let models = (start.await).map_err(|error| *ApiError::from(error).diagnostic)?;
        Ok(Self {
            router: routes::all(models.into(), access),
            scheduler,
        })
    }

    /// Every API's routes, behind the checks of [`Access`](crate::Access). Its fallback answers any other
    /// path with an API's error, so [nest](Router::nest) it under a prefix.
    pub fn router(&self) -> Router {
        self.router.clone()
    }

    /// Serves the router alone, with limits on connections and on slow clients, until `shutdown` is
    /// ready. Running answers then get five seconds to finish.
    pub async fn serve(self, listener: TcpListener, shutdown: impl Future<Output = ()>) {
        http::serve(listener, self.router(), shutdown, self.stop()).await;
    }

    /// Ends the workers, and their requests with an error.
    pub async fn stop(&self) {
        self.scheduler.stop().await;
    }
}

fn validate(config: &Config) -> Result<(), Diagnostic> {
    let mut names = HashSet::new();
    for model in &config.models {
        if !names.insert(&model.name) {
            let cause = format!("two models are named {:?}", model.name);
            return Err(Diagnostic::new(cause, "give each a name of its own"));
        }
        model.worker.validate()?;
    }
    match names.is_empty() && config.discover.is_none() {
        true => Err(Diagnostic::new(
            "there is no model to serve",
            "add one to the configuration",
        )),
        false => Ok(()),
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").finish_non_exhaustive()
    }
}
