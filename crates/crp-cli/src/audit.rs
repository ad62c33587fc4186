//! `crp audit`.

mod summary;

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::Subcommand;
use crp::{
    cso::Session,
    protocol::{
        audit::{BrokenTrail, Entry, Fault, Verifier},
        chain::{Chain, Keyring},
    },
};
use serde_json::json;

use self::summary::Summary;
use crate::{
    exit::{Exit, bad_input},
    key, sessions, store, terminal,
};

const MAX_LINE_BYTES: u64 = 64 * 1024 * 1024;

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
            let checked = read(&file, key::read(&key.unwrap_or_else(key::path))?, |_| {})?;
            if json {
                let report = match &checked {
                    Ok(seal) => {
                        json!({"valid": true, "session_id": seal.session_id, "entries": seal.sequence, "sealed_at": seal.timestamp})
                    }
                    Err(broken) => {
                        json!({"valid": false, "broken_at": broken.entry, "reason": broken.fault.to_string()})
                    }
                };
                terminal::json(&report)?;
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
                let checked = read(file, key::read(&key::path())?, |entry| summary.add(entry))?;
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
            key::path().display(),
            key::rotate()?
        ))?,
    }
    Ok(Exit::Complete)
}

fn export(name: &str, write: impl FnMut(&Entry) -> Result<()>) -> Result<()> {
    let store = store::chosen().sessions()?;
    let id = sessions::find(&*store, name)?.session_id;
    let now = jiff::Timestamp::now().as_millisecond() as f64 / 1e3;
    Session::new(store, id.clone()).export(&Chain::new(&key::keyring()?, id), now, write)
}

/// The trail's seal, or its first fault. Line ends, blank lines and a byte order mark are no part of it.
fn read(
    path: &Path,
    keys: Keyring,
    mut visit: impl FnMut(&Entry),
) -> Result<Result<Entry, BrokenTrail>> {
    let unreadable =
        |error: io::Error| bad_input(format!("cannot read {}: {error}", path.display()));
    let mut input: Box<dyn BufRead> = if path == Path::new("-") {
        Box::new(io::stdin().lock())
    } else {
        Box::new(BufReader::new(File::open(path).map_err(unreadable)?))
    };
    let mut verifier = Verifier::new(keys);
    loop {
        let mut line = String::new();
        let fault = match input.by_ref().take(MAX_LINE_BYTES + 1).read_line(&mut line) {
            Ok(0) => return Ok(verifier.finish()),
            Ok(length) if length as u64 > MAX_LINE_BYTES => {
                Some(format!("it is longer than the limit of {MAX_LINE_BYTES} bytes"))
            }
            Ok(_) => None,
            Err(error) if error.kind() == io::ErrorKind::InvalidData => Some(error.to_string()),
            Err(error) => return Err(unreadable(error)),
        };
        if let Some(fault) = fault {
            return Ok(Err(verifier.broken(Fault::Unreadable(fault))));
        }
        match line.trim_start_matches('\u{feff}').trim_ascii() {
            "" => {}
            line => match verifier.push(line) {
                Ok(entry) => visit(entry),
                Err(broken) => return Ok(Err(broken)),
            },
        }
    }
}
