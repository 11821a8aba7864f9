//! The sentences that tell of an assessment. Nothing here decides what is true.

pub(crate) mod account;
pub(crate) mod advice;
pub(crate) mod effects;
pub(crate) mod headline;
pub(crate) mod naming;
mod packages;
pub(crate) mod timeline;
