//! Counts for Prometheus. They are kept from records, so traffic does nothing for them.

mod calls;
mod families;
mod pending;
pub(crate) mod watch;

use std::collections::BTreeMap;
use std::sync::Arc;

use mcpblame_record::{Event, GapReason, Record};
use mcpblame_store::{Lost, Monitor, ShipperStatus, ShippingStats};
use parking_lot::Mutex;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use calls::Calls;
use families::{Families, Labels, extended};
use pending::Pending;

const SEVERITIES: [&str; 3] = ["breaking", "warning", "info"];

/// All of one process.
pub struct Metrics {
    max_values: usize,
    families: Arc<Families>,
    meters: Mutex<BTreeMap<Labels, Arc<Meter>>>,
    shippers: Mutex<Vec<ShipperStatus>>,
}

/// One server's, on one side.
pub struct Meter {
    labels: Labels,
    families: Arc<Families>,
    calls: Mutex<Calls>,
    pending: Mutex<Pending>,
}

impl Metrics {
    /// Each server may have `max_values` builds, and as many tools.
    pub fn new(max_values: usize) -> Arc<Self> {
        let (meters, shippers) = Default::default();
        Arc::new(Self { max_values, families: Arc::new(Families::new()), meters, shippers })
    }

    /// For the `server` and `side` of this record.
    pub fn meter(&self, origin: &Record) -> Arc<Meter> {
        let [server, side] =
            [&origin.server, &origin.side].map(|it| it.as_deref().unwrap_or_default());
        let labels = extended(&Labels::new(), &[("server", server), ("side", side)]);
        let new = |labels: &Labels| Arc::new(Meter::new(labels, &self.families, self.max_values));
        self.meters.lock().entry(labels).or_insert_with_key(new).clone()
    }

    pub fn add_shipper(&self, shipper: &ShipperStatus) {
        self.shippers.lock().push(shipper.clone());
    }

    /// In Prometheus's text format.
    pub fn page(&self) -> String {
        let (mut registry, mut page) = (Registry::with_prefix("mcpblame"), String::new());
        let version = ("version".into(), env!("CARGO_PKG_VERSION").into());
        let of_release = registry.sub_registry_with_label(version);
        of_release.register("info", "The release of mcpblame", ConstGauge::new(1));
        self.families.register(&mut registry);
        let shippers: Vec<_> = self.shippers.lock().iter().map(ShipperStatus::stats).collect();
        if !shippers.is_empty() {
            register_shipping(&mut registry, &shippers);
        }
        // Writing to a string cannot fail.
        let _ = prometheus_text::encode(&mut page, &registry);
        page
    }
}

impl Monitor for Metrics {
    fn lost(&self, origin: &Record, reason: GapReason, lost: Lost) {
        self.meter(origin).count_lost(reason, lost);
    }

    fn shipped(&self, row: &Record) {
        self.meter(row).count(row);
    }
}

impl Meter {
    fn new(labels: &Labels, families: &Arc<Families>, max_values: usize) -> Self {
        let calls = Calls::new(labels.clone(), families.clone(), max_values).into();
        let pending = Pending::new(families.pending.get_or_create_owned(labels)).into();
        let meter = Self { labels: labels.clone(), families: families.clone(), calls, pending };
        // A counter that first appears above zero shows no increase.
        GapReason::ALL.iter().for_each(|&reason| meter.count_lost(reason, Lost::default()));
        SEVERITIES.iter().for_each(|severity| meter.count_drifts(severity, 0));
        meter
    }

    pub fn count(&self, record: &Record) {
        let reason = record.reason.as_deref().and_then(GapReason::parse);
        let severity = record.severity.as_deref().filter(|it| SEVERITIES.contains(it));
        self.pending.lock().see(record);
        match (record.event(), reason, severity) {
            (Some(Event::Call), ..) => self.calls.lock().add(record),
            (Some(Event::Gap), Some(reason), _) => self.count_lost(reason, Lost::from_gap(record)),
            (Some(Event::Drift), _, Some(severity)) => self.count_drifts(severity, 1),
            _ => {}
        }
    }

    fn count_drifts(&self, severity: &str, count: u64) {
        let labels = extended(&self.labels, &[("severity", severity)]);
        self.families.drifts.get_or_create(&labels).inc_by(count);
    }

    fn count_lost(&self, reason: GapReason, lost: Lost) {
        for (kind, count) in [("call", lost.calls), ("other", lost.others)] {
            let labels = extended(&self.labels, &[("reason", reason.word()), ("kind", kind)]);
            self.families.lost.get_or_create(&labels).inc_by(count);
        }
    }

    pub(crate) fn count_spans(&self, exported: u64, dropped: u64) {
        for (result, count) in [("exported", exported), ("dropped", dropped)] {
            let labels = extended(&self.labels, &[("result", result)]);
            self.families.spans.get_or_create(&labels).inc_by(count);
        }
    }
}

fn register_shipping(registry: &mut Registry, shippers: &[ShippingStats]) {
    let sum = |of: fn(&ShippingStats) -> u64| shippers.iter().map(of).sum::<u64>();
    let max = |of: fn(&ShippingStats) -> u64| shippers.iter().map(of).max().unwrap_or(0);
    for (name, help, count) in [
        ("shipped_files", "Files that the bucket has taken", sum(|it| it.shipped)),
        ("ship_failures", "Attempts to ship that failed", sum(|it| it.failures)),
    ] {
        registry.register(name, help, ConstCounter::new(count));
    }
    for (name, help, value) in [
        ("ship_failing", "1 if the last attempt to ship failed", max(|it| it.is_failing.into())),
        ("ship_backlog_files", "Sealed files that wait", sum(|it| it.backlog_files)),
        ("ship_backlog_bytes", "Their size", sum(|it| it.backlog_bytes)),
        ("ship_backlog_age_seconds", "The age of the oldest", max(|it| it.backlog_age.as_secs())),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
}
