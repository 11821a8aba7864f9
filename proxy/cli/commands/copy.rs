//! `mcpblame copy`: for an init container, whose image has no `cp`.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Args;

use super::Status;

#[derive(Args)]
pub(crate) struct Arguments {
    /// The folder that gets a copy named mcpblame
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub(crate) fn run(Arguments { folder }: &Arguments) -> anyhow::Result<Status> {
    copy_into(folder).with_context(|| format!("cannot copy mcpblame into {}", folder.display()))?;
    Ok(Status::Clean)
}

/// By rename, because an earlier copy may be running.
pub(crate) fn copy_into(folder: &Path) -> io::Result<PathBuf> {
    let mut original = File::open(std::env::current_exe()?)?;
    std::fs::create_dir_all(folder)?;
    let mut copy = tempfile::NamedTempFile::new_in(folder)?;
    io::copy(&mut original, copy.as_file_mut())?;
    copy.as_file().set_permissions(original.metadata()?.permissions())?;
    let path = folder.join(format!("mcpblame{}", std::env::consts::EXE_SUFFIX));
    copy.persist(&path)?;
    Ok(path)
}
