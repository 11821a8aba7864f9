//! Finds the processes beneath the child.
//!
//! A daemon is spared: a process that has both lost its parent and started a session of its own,
//! as `ssh -f` and `tmux` do, meant to outlive the server.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::{Pid, getsid};

/// A process that is not a zombie, and its parent.
type Link = (i32, i32);

#[derive(Default)]
pub(super) struct Tree {
    /// Found earlier. On macOS an orphan goes to init, and this is its only tie to us.
    known: BTreeSet<i32>,
}

impl Tree {
    /// Without the child itself.
    pub(super) fn descendants(&mut self, child: Option<Pid>) -> Vec<Pid> {
        if child.is_none() && self.is_surely_empty() {
            return Vec::new();
        }
        let links = process_links();
        let (us, child) = (Pid::this().as_raw(), child.map(Pid::as_raw));
        let is_root = |&(pid, parent): &Link| {
            let is_adopted = cfg!(target_os = "linux") && parent == us;
            Some(pid) == child
                || self.known.contains(&pid)
                || (is_adopted && getsid(Some(Pid::from_raw(pid))) == getsid(None))
        };
        let roots = links.iter().filter(|link| is_root(link)).map(|(pid, _)| *pid).collect();
        self.known = with_descendants(roots, &links);
        self.known
            .iter()
            .filter(|&&pid| Some(pid) != child)
            .map(|&pid| Pid::from_raw(pid))
            .collect()
    }

    /// Saves the usual exit from reading every process on the machine.
    fn is_surely_empty(&self) -> bool {
        if cfg!(target_os = "linux") {
            waitpid(None, Some(WaitPidFlag::WNOHANG)).is_err()
        } else {
            self.known.is_empty()
        }
    }
}

pub fn process_links() -> Vec<Link> {
    if cfg!(target_os = "linux") { links_from_proc() } else { links_from_ps() }
}

fn with_descendants(mut found: BTreeSet<i32>, links: &[Link]) -> BTreeSet<i32> {
    loop {
        let children =
            links.iter().filter(|(pid, parent)| found.contains(parent) && !found.contains(pid));
        let new: Vec<_> = children.map(|(pid, _)| *pid).collect();
        if new.is_empty() {
            return found;
        }
        found.extend(new);
    }
}

fn links_from_proc() -> Vec<Link> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let processes =
        entries.filter(|entry| entry.file_name().as_encoded_bytes()[0].is_ascii_digit());
    processes
        .filter_map(|entry| {
            parse_stat(&String::from_utf8_lossy(&fs::read(entry.path().join("stat")).ok()?))
        })
        .collect()
}

/// `PID (NAME) STATE PARENT …`, where the name may hold anything.
fn parse_stat(stat: &str) -> Option<Link> {
    let mut after_name = stat.rsplit_once(") ")?.1.split(' ');
    after_name.next().filter(|&state| state != "Z")?;
    Some((stat.split(' ').next()?.parse().ok()?, after_name.next()?.parse().ok()?))
}

fn links_from_ps() -> Vec<Link> {
    let listing =
        Command::new("/bin/ps").args(["-A", "-o", "pid=", "-o", "ppid=", "-o", "state="]).output();
    parse_ps(&String::from_utf8_lossy(&listing.map(|it| it.stdout).unwrap_or_default()))
}

fn parse_ps(listing: &str) -> Vec<Link> {
    let link = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [pid, parent, state] if !state.starts_with('Z') => {
            Some((pid.parse().ok()?, parent.parse().ok()?))
        }
        _ => None,
    };
    listing.lines().filter_map(link).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_listings_give_the_same_tree() {
        let from_ps = parse_ps(
            "    1     0 Ss\n   30    20 S+\n   20    10 R\n   40    10 Z\n   50     1 S\n",
        );
        let stats = [
            "1 (init) S 0 1",
            "30 (a) b) 7 (c) S 20 1",
            "20 (node) R 10 1",
            "40 (x) Z 10 1",
            "50 (y) S 1 1",
        ];
        assert_eq!(stats.into_iter().filter_map(parse_stat).collect::<Vec<_>>(), from_ps);
        assert_eq!(with_descendants([10].into(), &from_ps), [10, 20, 30].into());
    }
}
