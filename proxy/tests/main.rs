//! Drives the real executable. Servers are `sh` scripts, or sockets that a test plays by hand.
//! A test that needs signals, file modes, or a script that the stand-in lacks, is for Unix only.
//! So is one that needs `SSL_CERT_FILE`, because Wine refuses the call that adds a private CA.
#![cfg_attr(not(target_os = "linux"), allow(unused))]

mod contracts {
    mod checking;
    mod diffing;
    mod passive;
    mod probing;
    mod servers;
    mod snapshots;
}
mod diagnose {
    mod claims;
    mod findings;
    mod laptop;
    mod latency;
    mod odd_logs;
    mod options;
    mod output;
    mod patterns;
    mod results;
    mod rows;
    mod sessions;
    mod symptoms;
    mod traffic;
    mod verdicts;
}
mod drill {
    #[cfg(unix)]
    mod agents;
    #[cfg(unix)]
    mod approving;
    mod bench;
    mod planning;
    mod recording;
    #[cfg(unix)]
    mod servers;
    mod shrinking;
    #[cfg(unix)]
    mod web;
}
mod fleet {
    mod admin;
    pub(crate) mod bucket;
    mod canary;
    mod coverage;
    #[cfg(unix)]
    mod draining;
    mod flagger;
    mod gate;
    mod shipping;
    mod spans;
    mod watch;
    mod webhooks;
}
mod http {
    mod addresses;
    mod connections;
    mod framing;
    mod http2;
    mod lifecycle;
    #[cfg(unix)]
    mod reload;
    mod streaming;
    mod tls;
}
mod laptop {
    mod accepting;
    mod audit;
    #[cfg(unix)]
    mod builds;
    #[cfg(unix)]
    mod dependencies;
    mod home;
    mod importing;
    mod lapses;
    mod more_clients;
    mod pinning;
    mod projects;
    mod remotes;
    mod show;
    mod status;
    mod tail;
    #[cfg(unix)]
    mod trying;
    mod wrapping;
}
mod released {
    #[cfg(unix)]
    mod output;
    mod samples;
    mod stored;
}
mod stdio {
    mod bytes;
    #[cfg(unix)]
    mod processes;
    #[cfg(windows)]
    mod windows;
}
mod store {
    mod compact;
    mod damage;
    mod hostile;
    mod reading;
    mod scanning;
    mod sharing;
    mod summaries;
    mod summarised_verdicts;
}
mod commands;
mod docs;
mod limits;
mod privacy;
mod report;
mod secrets;
mod settings;
mod support;
