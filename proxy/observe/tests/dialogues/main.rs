//! The observer on a made-up clock: the client says, the server says, and the records must be so.

mod attribution;
mod chunking;
mod limits;
mod pairing;
mod privacy;
mod results;
mod scene;
mod sessions;
mod streams;
mod verdicts;
