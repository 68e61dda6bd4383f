//! The safe API, end to end. Tests named `real_…` download a model; the others make their own.

mod chat;
mod checkpoints;
mod completion;
mod constraints;
mod costs;
mod crashes;
mod embeddings;
mod engine;
mod forging;
mod gpu;
mod growth;
mod histories;
mod loading;
mod prompt_cache;
mod random_use;
mod real_templates;
mod reference;
mod replacing;
mod replies;
mod saved_chats;
mod schemas;
mod speculation;
mod support;
mod tokenizing;
mod tools;
