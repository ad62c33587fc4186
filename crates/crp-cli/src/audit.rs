//! `crp audit`.

pub mod summary;

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::Subcommand;
use crp::{
    Keyring,
    audit::{self, Audit, BrokenTrail, Entry, Verdict},
};

use self::summary::Summary;
use crate::{
    exit::{Exit, bad_input},
    key, sessions, store, terminal,
};

#[derive(Subcommand)]
pub enum AuditCommand {
    /// Print a session's events as JSON Lines, ending with a signed seal
    Export {
        /// Its name or id
        session: String,
    },
    /// Check an exported trail; exits with 0 only if it is whole, to its seal
    Verify {
        /// The export, or - for standard input
        file: PathBuf,
        /// Check with the keys in this file [default: your own]
        #[arg(long, value_name = "FILE")]
        key: Option<PathBuf>,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Check a session or an export, and count its calls, approvals, halts and risks
    Summary {
        /// A session's name or id, or an export
        #[arg(value_name = "SESSION|FILE")]
        trail: String,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Sign with a new key from now on; the earlier ones still verify what they signed
    RotateKey,
}

pub fn execute(command: AuditCommand) -> Result<Exit> {
    match command {
        AuditCommand::Export { session } => {
            let mut out = io::BufWriter::new(io::stdout().lock());
            let written = export(&session, |entry| Ok(writeln!(out, "{}", entry.to_line())?))
                .and_then(|()| Ok(out.flush()?));
            match written {
                Err(error)
                    if error.downcast_ref().is_some_and(|error: &io::Error| {
                        error.kind() == io::ErrorKind::BrokenPipe
                    }) => {}
                written => written?,
            }
        }
        AuditCommand::Verify { file, key, json } => {
            let checked =
                read(&file, key.map_or_else(key::file, crp::KeyFile::at).read()?, |_| {})?;
            if json {
                terminal::json(&Verdict::of_trail(&checked))?;
            }
            let seal = checked.with_context(|| format!("{} is BROKEN", file.display()))?;
            if !json {
                let sealed = crp::cso::iso_time(seal.timestamp.floor());
                terminal::output(&format!(
                    "VALID: {} events of {}, sealed at {sealed}",
                    seal.sequence, seal.session_id
                ))?;
            }
        }
        AuditCommand::Summary { trail, json } => {
            let (mut summary, file) = (Summary::default(), Path::new(&trail));
            if trail == "-"
                || (file.is_file() && store::chosen().sessions()?.find(&trail)?.is_none())
            {
                let checked = read(file, key::file().read()?, |entry| summary.add(entry))?;
                checked.with_context(|| format!("{trail} is BROKEN"))?;
            } else {
                export(&trail, |entry| {
                    summary.add(entry);
                    Ok(())
                })?;
            }
            if json { terminal::json(&summary)? } else { terminal::output(&summary.table())? }
        }
        AuditCommand::RotateKey => terminal::output(&format!(
            "{} now has {} keys, and the last one signs.",
            key::file().path().display(),
            key::file().rotate()?.keys().len()
        ))?,
    }
    Ok(Exit::Complete)
}

fn export(name: &str, write: impl FnMut(&Entry) -> Result<()>) -> Result<()> {
    let store = store::chosen().sessions()?;
    let id = sessions::find(&*store, name)?.session_id;
    Audit::open(store, &key::keyring()?, id.as_str())?.export(write)
}

/// The trail's seal, or its first fault.
fn read(
    path: &Path,
    keys: Keyring,
    visit: impl FnMut(&Entry),
) -> Result<Result<Entry, BrokenTrail>> {
    let unreadable =
        |error: io::Error| bad_input(format!("cannot read {}: {error}", path.display()));
    let input: Box<dyn BufRead> = if path == Path::new("-") {
        Box::new(io::stdin().lock())
    } else {
        Box::new(BufReader::new(File::open(path).map_err(unreadable)?))
    };
    audit::verify_trail(input, keys, visit).map_err(unreadable)
}
