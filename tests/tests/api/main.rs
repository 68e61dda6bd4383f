//! The safe API, end to end. Tests named `real_…` download a model; the others make their own.

mod chat;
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
mod random_use;
mod real_templates;
mod reference;
mod replacing;
mod replies;
mod saved_chats;
mod schemas;
mod support;
mod tokenizing;
mod tools;
