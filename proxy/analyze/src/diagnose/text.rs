//! The sentences of a diagnosis, apart from its findings. Nothing here decides what is true.

pub(super) mod account;
pub(super) mod advice;
pub(super) mod effects;
pub(super) mod gate;
pub(super) mod naming;
mod packages;
pub(super) mod summary;
pub(super) mod timeline;
pub(super) mod words;
