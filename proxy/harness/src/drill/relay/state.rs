//! What a relay's connections share.

use std::io;

use mcpblame_transport::Tap;
use parking_lot::{Mutex, MutexGuard};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::injector::FaultInjector;

/// Gives a tap for each stdio server that is started, or one for all HTTP exchanges.
pub(crate) type Taps = Box<dyn Fn() -> io::Result<Tap> + Send + Sync>;

/// All that the connections of one scenario share.
pub(super) struct RelayState {
    pub(super) injector: Mutex<FaultInjector>,
    /// The relay holds the server's credentials, so it serves only those who know this.
    pub(super) token: String,
    pub(super) taps: Taps,
    pub(super) tasks: TaskTracker,
    pub(super) over: CancellationToken,
}

impl RelayState {
    pub(super) fn injector(&self) -> MutexGuard<'_, FaultInjector> {
        self.injector.lock()
    }
}
